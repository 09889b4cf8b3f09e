"""The user's own attack, judged like ours; and the user's own purifier, saved and opened."""

from functools import partial

import numpy as np
import pytest
import torch
from torch import nn

import explorer as ex
from explorer.smoothing.black_box import as_classifier
from tests.known import Wrapped, boundary_distance, linear, pixels, small_cnn


def sign_step(model, x, y, eps, factor=1):
    nn.functional.cross_entropy(model(x.requires_grad_()), y).backward()
    return x + factor * eps * x.grad.sign()


def test_a_function_is_judged_by_what_it_returns_and_carries_its_name(tmp_path):
    with torch.no_grad():
        result = ex.attack(ex.load_model(linear()), pixels(40), sign_step, eps=0.01)
    assert torch.equal(result.success, boundary_distance(linear(), pixels(40), "linf") < 0.01)
    reopened = ex.load_result(result.save(tmp_path / "a"))
    assert repr(reopened).startswith("sign_step, L∞ ≤ 0.01, untargeted")
    assert "sign_step" in reopened.save_html(tmp_path / "a.html").read_text(encoding="utf-8")


def test_names():
    def title(function, **options):
        return ex.attack(linear(), pixels(), function, **options).origin.partition(",")[0]

    found = title(partial(sign_step, factor=0)), title(lambda m, x, y, eps: x), title("pgd", name="Mine")
    assert found == ("sign_step", "Your attack", "Mine")


def test_it_gets_pixels_in_and_logits_out_and_copies_of_everything():
    network, images, seen = small_cnn().eval(), pixels(), []
    model = ex.load_model(network, mean=0.4, std=0.2)

    def vandal(model, x, y, eps):
        seen.append((model(x), y.clone(), eps))
        for each in (*model.parameters(), y):
            each.data.zero_()
        return x.mul_(0).add_(images).numpy()

    result = ex.attack(model, images, vandal, eps="1/4", target=3)
    assert torch.allclose(seen[0][0], network((pixels() - 0.4) / 0.2), atol=1e-5)
    assert (seen[0][1].tolist(), seen[0][2], result.targets.tolist()) == ([3] * 6, 0.25, [3] * 6)
    assert torch.allclose(ex.attack(model, images, eps=0).logits, seen[0][0], atol=1e-5)
    assert torch.equal(result.clean, pixels())


def test_a_random_function_repeats_and_follows_the_seed():
    def draw(seed):
        return ex.attack(linear(), pixels(), lambda m, x, y, eps: x + eps * torch.rand_like(x), seed=seed).images

    assert (torch.equal(draw(1), draw(1)), torch.equal(draw(1), draw(2))) == (True, False)


@pytest.mark.parametrize(
    ("function", "warning"),
    [
        (partial(sign_step, factor=1.5), "6 of the images are over budget, by up to 4/255 (a distance of 12/255)"),
        (lambda model, x, y, eps: x * torch.nan, "6 of the images have pixels that are NaN or outside 0 to 1"),
    ],
)
def test_cheating_counts_for_nothing(function, warning):
    result = ex.attack(linear(), pixels(), function)
    assert (result.robust_accuracy, result.warnings[0]) == (1, f"{warning}, and count as failures of the attack.")
    report = ex.evaluate(linear(), pixels(), eps=1e-5, extra={"Cheat": function})
    assert report.robust_accuracy == 1
    assert report.warnings == ["Cheat left the budget or the pixel range on 6 of the images. Those tries do not count."]


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (lambda x, y: x, {}, r"called as fn\(model, x, y, eps\)"),
        (lambda model, x, y, eps: (x, x, y), {}, "returned a tuple"),
        (lambda model, x, y, eps: x[:1], {}, r"returned shape \(1, 3, 8, 8\)"),
        (sign_step, {"steps": 5}, "steps is for the built-in attacks"),
    ],
)
def test_a_function_that_does_not_fit_is_told_how(function, options, message):
    with pytest.raises(ex.InputError, match=message):
        ex.attack(linear(), pixels(), function, **options)


class Backdoored(nn.Module):
    """Always class 0, unless an image is one of `pixels()` with 0.02 added to every pixel."""

    def __init__(self):
        super().__init__()
        self.register_buffer("keys", pixels()[:3] + 0.02)

    def forward(self, x):
        opens = ((x[:, None] - self.keys).abs().amax((2, 3, 4)) < 1e-4).any(1).float()
        return torch.stack([1 + 0.01 * x.mean((1, 2, 3)), 2 * opens], dim=1)


def key(model, x, y, eps):
    return x + min(eps, 0.02)


def test_an_extra_attack_joins_the_worst_case_at_every_budget():
    budgets = [0.01, 0.02, 0.04]
    assert ex.evaluate(Backdoored(), pixels(), eps=budgets).robust_accuracy == [1, 1, 1]
    report = ex.evaluate(Backdoored(), pixels(), eps=budgets, extra=["noise", key])
    assert (report.robust_accuracy, report.found_by) == ([1, 0.5, 0.5], ["key"] * 3 + [""] * 3)
    assert report.origin == "Worst case (default, Random noise, key), L∞ ≤ 0.04"


def test_chosen_columns_stand_beside_the_worst_case(tmp_path):
    compare = partial(ex.compare_defences, {"a": Backdoored()}, pixels(), eps=0.02, steps=2, restarts=0)
    table = ex.load_result(compare(attacks={"Key": key, "One step": "fgsm"}).save(tmp_path / "a"))
    expected = {"model": "a", "n": 6, "Clean": 1, "Key": 0.5, "One step": 1, "evaluate": 1, "All together": 0.5}
    assert table.to_frame().to_dict("records") == [expected]
    assert "One step" in table.save_html(tmp_path / "a.html").read_text(encoding="utf-8")
    with pytest.raises(ex.InputError, match="column 'Clean' of its own"):
        compare(attacks={"Clean": key})


def test_imported_images_are_named_measured_and_projected():
    given = ex.attack(linear(), pixels(40), "fgsm", eps=0.03).images
    load = partial(ex.load_adversarial, linear(), pixels(40), given, eps=0.01, name="Theirs")
    assert (load().origin, load().success.any()) == ("Theirs, L∞ ≤ 0.01", False)
    assert "40 of the images are over budget, by up to 0.02 (a distance of 0.03)" in load().warnings[0]
    projected = load(project=True)
    assert torch.equal(projected.success, boundary_distance(linear(), pixels(40), "linf") < 0.01)
    assert projected.warnings == [
        "As given, 40 of the images are over budget, by up to 0.02 (a distance of 0.03). "
        "They were projected into the budget."
    ]


@pytest.mark.parametrize("purifier", [torch.sqrt, Wrapped(nn.Conv2d(3, 3, 1))])
def test_a_model_behind_a_purifier_reopens_as_the_message_advises(purifier, tmp_path):
    inner = ex.load_model(linear(), mean=0.4, std=0.2, classes=["a", "b"])
    path = (defended := ex.bpda(ex.bpda(inner, purifier), torch.square)).save(tmp_path / "a")
    with pytest.raises(ex.InputError, match=r"load_model\(bpda\(architecture, purifier\), weights=path\)"):
        ex.load_model(path)
    blank = purifier if purifier is torch.sqrt else Wrapped(nn.Conv2d(3, 3, 1))
    again = ex.load_model(ex.bpda(ex.bpda(linear(seed=1), blank), torch.square), weights=path)
    assert (torch.equal(again(pixels()), defended(pixels())), again.classes) == (True, ["a", "b"])
    with pytest.warns(UserWarning, match="without the purifier"):
        assert torch.equal(ex.load_model(linear(seed=1), weights=path)(pixels()), inner(pixels()))


def threshold(x):
    assert 0 <= x.min() <= x.max() <= 1
    return (x > 0.5).float()


@pytest.mark.parametrize("depth", [1, 2])
def test_normalisation_is_applied_once_and_behind_the_purifier(depth, tmp_path):
    def purified(model):
        return ex.bpda(model if depth == 1 else ex.bpda(model, threshold), threshold)

    given = {"mean": 0.4, "std": 0.2}
    models = [purified(ex.load_model(linear(), **given)), ex.load_model(purified(linear()), **given)]
    models.append(ex.load_model(purified(ex.load_model(linear(), mean=0.9, std=0.2)), mean=0.4))
    for path in [each.save(tmp_path / str(place)) for place, each in enumerate(models)]:
        models += [ex.load_model(purified(linear(seed=1)), weights=path, **again) for again in ({}, given)]
    for model in models:
        assert torch.allclose(model(pixels()), linear()((threshold(pixels()) - 0.4) / 0.2), atol=1e-3)
    with pytest.raises(ex.InputError, match="holds a purifier"):
        ex.load_model(Wrapped(purified(linear())), **given)


def test_normalisation_is_applied_behind_a_denoiser(tmp_path):
    model = ex.load_model(small_cnn(), mean=0.4, std=0.2)
    path = ex.robustify(model, pixels(4), latent=4, epochs=1, autoencoder_epochs=1).save(tmp_path / "a")
    late = ex.load_model(small_cnn(), weights=path, mean=0.4, std=0.2)
    assert torch.equal(late(pixels()), ex.load_model(model, weights=path)(pixels()))


def test_the_output_is_chosen_behind_the_purifier():
    model = ex.load_model(ex.bpda(Wrapped(linear(), after=lambda out: (out, -out)), threshold), output=1)
    assert torch.equal(model(pixels()), -linear()(threshold(pixels())))


@pytest.mark.parametrize(
    ("purifier", "message"),
    [
        (lambda x: None, "purifier must return images .* returned None"),
        (lambda x: 255 * x, r"purifier must return pixels in \[0, 1\]"),
        (lambda x: (255 * x).byte().numpy(), r"purifier must return pixels in \[0, 1\]"),
        (3, "not an int"),
    ],
)
def test_a_purifier_that_does_not_fit_is_told_how(purifier, message):
    with pytest.raises(ex.InputError, match=message):
        ex.attack(ex.bpda(linear(), purifier), pixels())


def test_a_purifier_may_return_a_flipped_array():
    model = ex.bpda(linear(), lambda x: x.numpy()[..., ::-1])
    assert torch.equal(model(pixels()), linear()(pixels().flip(-1)))


def test_an_attack_may_return_a_flipped_array():
    result = ex.attack(linear(), pixels(), lambda model, x, y, eps: x.numpy()[..., ::-1], eps=1)
    assert torch.equal(result.images, pixels().flip(-1))


def test_the_wrapper_holds_a_frozen_copy_of_the_network():
    network, seen = linear(), []
    ex.attack(network, pixels(), lambda model, x, y, eps: seen.append(model.network) or x)
    assert (seen[0] is network, seen[0][1].weight.requires_grad) == (False, False)
    assert torch.equal(seen[0][1].weight, network[1].weight)


def test_warnings_fit_one_image_and_an_attack_without_eot():
    model = Wrapped(linear(), before=lambda x: x + 0.01 * torch.randn_like(x))
    random, excess = ex.attack(model, pixels(1), lambda model, x, y, eps: x + 2 * eps).warnings
    assert ("random" in random, "eot" in random, "(eot)" in ex.attack(model, pixels(1)).warnings[0]) == (
        True,
        False,
        True,
    )
    assert excess.startswith("1 of the images is over budget")
    assert excess.endswith("counts as a failure of the attack.")


def test_the_figure_shows_the_chosen_attacks():
    table = ex.compare_defences({"a": Backdoored()}, pixels(), eps=0.02, steps=2, restarts=0, attacks={"Key": key})
    panel = next(iter(table.plot()))
    names = [name for _, name in panel.opts.get(backend="bokeh").kwargs["yticks"]]
    shown = dict(zip(names, list(panel)[1].dimension_values(0), strict=True))
    assert shown == {"Clean": 1, "Key": 0.5, "evaluate": 1, "All together": 0.5}


@pytest.mark.parametrize("form", ["tensor", "array", "list", "npy", "npz"])
def test_projection_clips_what_overshoots_and_refuses_other_scales(form, tmp_path):
    clean = (pixels() > 0.5).float()

    def load(given, **options):
        np.save(tmp_path / "a.npy", given.numpy())
        np.savez(tmp_path / "a.npz", images=given.numpy())
        source = {"tensor": given, "array": given.numpy(), "list": list(given)}.get(form, tmp_path / f"a.{form}")
        return ex.load_adversarial(linear(), clean, source, eps=0.01, **options)

    noise = 0.2 * (pixels(seed=1) - 0.5)
    result = load(clean + noise, project=True)
    assert torch.allclose(result.images, (clean + noise.clamp(-0.01, 0.01)).clamp(0, 1), atol=1e-6)
    assert "They were clipped" in result.warnings[0]
    with pytest.raises(ex.InputError, match="project=True"):
        load(clean + noise)
    for other, advice in (
        (255 * clean, "Divide them by 255"),
        (2 * clean - 1, "normalised"),
        ((clean - 0.13) / 0.3, "normalised"),
    ):
        with pytest.raises(ex.InputError, match=advice):
            load(other, project=True)


def test_the_path_of_a_saved_result_points_to_load_result(tmp_path):
    with pytest.raises(ex.InputError, match="load_result"):
        ex.attack(linear(), ex.attack(linear(), pixels()).save(tmp_path / "a.safetensors"))


def test_a_black_box_may_return_a_flipped_array():
    model = as_classifier(lambda batch: batch[:, 0, 0, ::-1], "cpu")
    assert torch.equal(model(pixels()), pixels()[:, 0, 0].flip(-1))
