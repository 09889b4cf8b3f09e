import pytest
import torch
from torch import nn

import explorer as ex
from tests.known import Wrapped, boundary_distance, linear, pixels


def warned(report, words):
    return any(words in each for each in report.warnings)


@pytest.mark.parametrize(("norm", "eps"), [("linf", 0.005), ("l2", 0.06)])
@pytest.mark.parametrize("classes", [2, 3, 10])
def test_a_linear_model_gets_its_exact_robust_accuracy(norm, eps, classes):
    model, images = linear(classes), pixels(100)
    report = ex.evaluate(model, images, eps=eps, norm=norm)
    breakable = boundary_distance(model, images, norm) < eps
    assert torch.equal(report.success, breakable)
    assert (report.clean_accuracy, report.robust_accuracy) == (1, (~breakable).sum().item() / 100)
    assert torch.equal(model(report.images).argmax(1) != report.labels, breakable)
    assert report.warnings == []


def test_thorough_agrees_with_the_exact_answer():
    report = ex.evaluate(linear(4), pixels(12), eps=0.005, preset="thorough")
    assert torch.equal(report.success, boundary_distance(linear(4), pixels(12), "linf") < 0.005)


def test_a_list_of_budgets_gives_the_exact_curve_in_the_order_given():
    model, images, budgets = linear(10), pixels(100), [0.004, 0, 0.001, 0.02, 0.002, 0.008]
    margin = boundary_distance(model, images, "linf")
    report = ex.evaluate(model, images, eps=budgets)
    assert report.robust_accuracy == [(margin > eps).sum().item() / 100 for eps in budgets]
    smallest = torch.tensor([min(eps for eps in budgets if eps > each) for each in margin[report.success]])
    assert (report.distance[report.success] <= smallest + 1e-6).all()


def test_failures_are_the_broken_images_and_can_be_sorted_filtered_and_passed_on():
    labels = linear(3)(pixels(40)).argmax(1)
    labels[0] = (labels[0] + 1) % 3
    report = ex.evaluate(linear(3), ex.load_images(pixels(40), labels=labels), eps=[0.003, 0.01])
    failures = report.failures
    assert report.already_wrong[0]
    assert failures.indices.tolist() == report.success.nonzero()[:, 0].tolist()
    assert (failures.sorted_by("budget").distance.diff() >= 0).all()
    assert (failures.sorted_by("margin").margins.diff() >= 0).all()
    assert failures.of_class(1).labels.unique().tolist() == [1]
    assert torch.equal(report.images[failures.of_class(1).indices], failures.of_class(1).images)
    assert ex.causal_effects(linear(3), failures[:2]).names == failures.names[:2]
    assert "selection of 0" in repr(ex.evaluate(linear(3), pixels(), eps=0).failures)


def test_an_images_verdict_ignores_its_batch():
    model = linear(10).double()
    together, alone = (ex.evaluate(model, each, eps=0.005) for each in (pixels(30), pixels(30)[20:]))
    assert torch.allclose(together.images[20:], alone.images)


@pytest.mark.parametrize(
    ("disguise", "warning"),
    [
        ({"after": lambda z: 1000 * z}, None),
        ({"after": lambda z: z / 1000}, None),
        ({"after": lambda z: z.softmax(1)}, "probabilities"),
        ({"after": lambda z: (1000 * z).softmax(1)}, "probabilities"),
        ({"after": lambda z: z.softmax(1) * 1.0}, "probabilities"),
        ({"before": lambda x: (x * 255).round() / 255}, "zero or NaN"),
        ({"before": lambda x: (x * 255).round().byte() / 255}, "preprocessing was bypassed"),
        ({"before": lambda x: 2 * x.detach() - x}, "huge budget"),
        ({"before": lambda x: x + 0 * (x - x.detach()).sqrt()}, "zero or NaN"),
    ],
    ids=[
        "large logits",
        "small logits",
        "softmax",
        "saturated softmax",
        "hidden softmax",
        "rounding",
        "bytes",
        "false gradient",
        "NaN gradient",
    ],
)
def test_masked_gradients_do_not_pass_for_robustness(disguise, warning):
    images = (pixels(60) * 255).round() / 255
    report = ex.evaluate(Wrapped(linear(5), **disguise), images, eps=2 / 255)
    assert torch.equal(report.success, boundary_distance(linear(5), images, "linf") < 2 / 255)
    assert warned(report, warning) if warning else report.warnings == []


def test_with_no_gradient_at_all_random_search_takes_over():
    report = ex.evaluate(Wrapped(linear(), after=torch.Tensor.detach), pixels(30), eps=0.01)
    assert report.success[boundary_distance(linear(), pixels(30), "linf") < 0.0095].all()
    assert warned(report, "black-box attack broke")


def test_a_random_model_is_attacked_on_average_and_scored_on_fresh_draws():
    margin = boundary_distance(linear(), pixels(60), "linf")
    clear = margin > 0.003
    images = ex.load_images(pixels(60)[clear], labels=linear()(pixels(60)).argmax(1)[clear])
    model = Wrapped(linear(), before=lambda x: x + 0.05 * torch.randn_like(x))
    report, margin = ex.evaluate(model, images, eps=0.012), margin[clear]
    assert report.success[margin < 0.009].all()
    assert not report.success[margin > 0.015].any()
    assert warned(report, "random")
    torch.rand(3)
    assert torch.equal(ex.evaluate(model, images, eps=0.012).logits, report.logits)


def test_a_constant_model_is_not_believed():
    constant = nn.Sequential(nn.Flatten(), nn.Linear(192, 10))
    constant[1].weight.data.zero_()
    report = ex.evaluate(constant, ex.load_images(pixels(30), labels=torch.arange(30) % 10), eps=0.03)
    assert all(warned(report, each) for each in ("chance level", "huge budget", "zero or NaN"))


def test_rounding_and_scaling_do_not_help_the_bundled_robust_model():
    model, images = ex.load_model("cifar10-robust"), ex.load_images("cifar10-sample")
    disguised = Wrapped(model, before=lambda x: (x * 255).round() / 255, after=lambda z: 1000 * z)
    honest = ex.evaluate(model, images, eps=8 / 255)
    assert honest.robust_accuracy <= ex.attack(model, images, eps=8 / 255).robust_accuracy
    assert ex.evaluate(disguised, images, eps=8 / 255).robust_accuracy <= honest.robust_accuracy + 0.05


@pytest.mark.parametrize(
    ("eps", "message"), [(8, "8/255"), ([0.01, 4], "4/255"), ([], "one or more"), ("big", "number")]
)
def test_bad_budgets(eps, message):
    with pytest.raises(ex.InputError, match=message):
        ex.evaluate(linear(), pixels(), eps=eps)
