import torch

import explorer as ex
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
