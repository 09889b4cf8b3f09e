import io

import numpy as np
import torch

import explorer as ex
from explorer.app.script import script
from tests.known import linear, pixels


def settled(dashboard):
    dashboard.workspace.wait()
    return dashboard.workspace


def test_the_users_model_and_images_are_attacked_as_in_python():
    dashboard = ex.Dashboard(linear(), pixels(30))
    settled(dashboard).view.index = 25
    dashboard.controls.norm.value = "l2"
    assert torch.equal(settled(dashboard).attack.images, ex.attack(linear(), pixels(30)[25], norm="l2", eps=0.5).images)
    assert "fit_reverser" in dashboard.pages["Attack"].cards.object


def test_only_the_last_of_many_slider_moves_is_shown():
    dashboard = ex.Dashboard()
    settled(dashboard)
    for notch in range(1, 13):
        dashboard.controls.eps.value = notch
    workspace = settled(dashboard)
    assert workspace.attack.settings["eps"] == 12 / 255
    assert torch.equal(workspace.reversal.given, workspace.attack.images)


def test_a_result_opens_with_its_own_adversarial_images():
    result = ex.load_adversarial(linear(), pixels(), pixels() + 0.01, eps=0.02)
    dashboard = ex.Dashboard(linear(), result)
    settled(dashboard).view.index = 4
    assert torch.equal(settled(dashboard).attack.images, result.images[4:5])
    assert torch.equal(settled(dashboard).attack.clean, pixels()[4:5])


def test_a_model_that_does_not_fit_gives_a_sentence():
    workspace = settled(ex.Dashboard(linear(), pixels(shape=(3, 9, 9))))
    assert workspace.attack is None
    assert "fails on 3-channel images of 9x9" in workspace.loading.status.object


def section(dashboard, page, title):
    dashboard.switch.open(page)
    dashboard.pages[page].chooser.value = title
    return dashboard.pages[page].switch.pages[title]


def ran(section):
    section._start(None)
    section.task.wait()
    return section


def test_a_head_is_fitted_on_request_and_every_whole_set_view_runs_live():
    dashboard = ex.Dashboard(linear(), pixels(8))
    settled(dashboard).fit_head()
    assert settled(dashboard).reversal.path.shape[1] == 11
    for page, title in [("Reverse", "The honest table"), ("Causes", "Whole sets"), ("Causes", "The detector")]:
        live = ran(section(dashboard, page, title))
        assert live.runs.result.model_hash == ex.load_model(linear()).weights_hash()
        assert "Sequential" in live.table.object
        lines = [each for each in live.code() if not each.startswith("model = ")]
        exec(script(lines), names := {"model": dashboard.workspace.subject.model, "your_images": pixels(8)})
        assert repr(names["result"]) == repr(live.runs.result)


def test_an_uploaded_set_trains_the_searched_architecture_which_can_then_be_compared(cache):
    dashboard, file = ex.Dashboard(linear(), pixels(4)), io.BytesIO()
    settled(dashboard)
    np.savez(file, images=pixels(12).numpy(), labels=np.arange(12) % 2)
    training = section(dashboard, "Defend", "Train")
    training.upload.param.update(filename="mine.npz", value=file.getvalue())
    training.method.value, training.architecture.value, training.epochs.value = "clp", "the Search page's", "2"
    assert "clp training on 11 images of mine.npz" in ran(training).about.object
    assert list(cache.glob("*/*")) == []
    comparing = section(dashboard, "Defend", "Side by side")
    comparing.models.value, comparing.eps.value = ["your model", "trained 1: clp cells"], "0.3"
    assert ran(comparing).runs.result.models == comparing.models.value
    assert "trained 1: clp cells" not in ex.Dashboard(linear(), pixels(4)).sources.model.options
