import holoviews as hv
import numpy as np
import pytest
import torch
from bokeh.document import Document
from bokeh.io.doc import patch_curdoc
from bokeh.models import Title
from bokeh.themes import built_in_themes

import explorer as ex
from explorer.plots import bandit, cards, failures
from explorer.plots.report import as_bokeh
from explorer.plots.tiles import attack_tiles
from tests.known import linear, pixels


def test_the_stated_magnification_is_the_one_applied():
    result = ex.attack(linear(8), pixels(1), "fgsm", eps=0.05)
    clean, difference, adversarial = attack_tiles(result, 0)
    assert difference.title == "Attack ×10"
    assert torch.allclose((difference.pixels - 0.5) / 10, adversarial.pixels - clean.pixels, atol=1e-6)
    assert [sum(bar.is_label for bar in each.bars) for each in (clean, adversarial)] == [1, 1]


def test_class_names_stay_text():
    model = ex.load_model(linear(), classes=["<img src=x>{a}", '"><b>$$x$$'])
    result = ex.attack(model, pixels(1), eps=0.1)
    html = cards.tile_row(attack_tiles(result, 0))
    assert "<img src=x" not in html
    assert "&lt;img src=x&gt;" in html
    titles = {each.text for each in hv.render(result.plot()).select({"type": Title})}
    assert any("{a}" in each for each in titles)


def test_the_drawn_curve_is_the_certified_accuracy():
    result = ex.certify(linear(), pixels(12), n=1000)
    steps = result.plot().Curve.I.array()
    for radius in np.linspace(0.001, result.ceiling, 25):
        assert steps[steps[:, 0] >= radius][0, 1] == pytest.approx(result.accuracy_at(radius))


def test_effect_maps_share_one_symmetric_scale():
    result = ex.causal_effects(linear(), pixels(3))
    limit = result.effects.abs().max().item()
    maps = result.plot().traverse(lambda each: each, [lambda each: type(each) is hv.Image])
    assert [each.opts.get().kwargs["clim"] for each in maps] == [(-limit, limit)] * 3
    assert np.array_equal(maps[1].data, result.effects[1])


def test_every_operation_has_a_band_and_all_but_one_a_cross():
    result = ex.load_result("recorded/search-mnist")
    for edge in result.edges:
        bands, *_, crosses = bandit.edge_bands(result, edge)
        assert (len(bands.split()), len(crosses)) == (9, 8)


def test_figures_keep_long_class_names_whole_and_give_confidences():
    names = ["great white shark, white shark, man-eater, Carcharodon carcharias", "tench"]
    result = ex.attack(ex.load_model(linear(), classes=names), pixels(6), eps=0.1)
    titles = [
        " ".join(each.text.split()).replace("- ", "-") for each in hv.render(result.plot()).select({"type": Title})
    ]
    assert any(names[0] in each for each in titles)
    assert any(each.endswith(f"{result.logits[0].softmax(0).max():.1%}") for each in titles)
    ticks = failures.confusions(result).opts.get().kwargs["yticks"]
    assert ticks[0][1].replace("-\n", "-").replace("\n", " ") == names[0]


def test_the_reward_axis_holds_the_rewards():
    result = ex.load_result("recorded/search-cifar10")
    low, high = bandit.reward_curves(result).opts.get().kwargs["ylim"]
    assert all(low < each["reward"] < high for each in result.history)


def test_a_figure_file_leaves_the_page_that_is_being_served_alone():
    served = Document()
    theme = served.theme = built_in_themes["dark_minimal"]
    with patch_curdoc(served):
        as_bokeh(ex.load_result("recorded/search-mnist").plot())
    assert served.theme is theme
