"""Networks that are random, depend on their batch, handle gradients themselves, or come wrapped."""

import cProfile
import random
import tempfile
import threading
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy import stats
from torch import nn
from torch.nn import functional as F

import explorer as ex
from explorer.attacks.wrappers import bypassing_preprocessing
from explorer.core.pipeline import private_copy
from tests.known import Wrapped, boundary_distance, linear, pixels, small_cnn, tiny_vit

SHAPE = (3, 8, 8)
SETTINGS = SimpleNamespace(generators=[np.random.default_rng(0)])


def runner_of(network):
    return ex.load_model(network, device="cpu").runner(SHAPE)


class Rarely(nn.Module):
    """Flips its batch once in a million calls."""

    def __init__(self, draw, generator=None):
        super().__init__()
        self.inner, self.draw, self.generator = linear(), draw, generator

    def forward(self, images):
        return self.inner(images.flip(3) if self.draw(self) < 1e-6 else images)


def reseeded(_):
    torch.manual_seed(3)
    return torch.rand(())


DRAWS = {
    "torch": Rarely(lambda _: torch.rand(())),
    "numpy": Rarely(lambda _: np.random.rand()),
    "python": Rarely(lambda _: random.random()),
    "imported": Rarely(lambda _, uniform=np.random.uniform: uniform()),
    "own torch": Rarely(lambda self: torch.rand((), generator=self.generator), torch.Generator()),
    "own numpy": Rarely(lambda self: self.generator.random(), np.random.default_rng(0)),
    "own python": Rarely(lambda self: self.generator.random(), random.Random(0)),
    "global": Rarely(lambda _: SETTINGS.generators[0].random()),
    "a mask": Rarely(lambda _: 1 - torch.bernoulli(torch.tensor(1e-9)) * torch.rand(())),
    "scipy": Rarely(lambda _: stats.uniform.rvs()),
    "fresh numpy": Rarely(lambda _: np.random.default_rng().random()),
    "fresh python": Rarely(lambda _: random.Random().random()),
    "system": Rarely(lambda _: random.SystemRandom().random()),
}


@pytest.mark.parametrize("network", DRAWS.values(), ids=DRAWS)
def test_a_draw_that_hardly_ever_shows_is_noticed(network):
    traits = runner_of(network).traits
    assert (traits.is_random, traits.depends_on_batch, traits.is_ordinary) == (True, False, False)


class Counting(nn.Module):
    def __init__(self, period):
        super().__init__()
        self.inner, self.period, self.calls = linear(), period, 0

    def forward(self, images):
        self.calls += 1
        return self.inner(images.flip(3) if self.calls % self.period == 0 else images)


def test_a_model_that_acts_on_every_tenth_call_is_random():
    assert runner_of(Counting(10)).is_random


@pytest.mark.parametrize(
    "network",
    [
        small_cnn(),
        small_cnn().half(),
        tiny_vit(),
        Counting(10**9),
        Rarely(lambda _: tempfile.NamedTemporaryFile().close() or 1),
        Rarely(lambda _: np.random.default_rng(0).random()),
        Rarely(lambda _: random.Random(0).random()),
        Rarely(lambda _: torch.rand((), generator=torch.Generator().manual_seed(0))),
        Rarely(lambda self: self.generator.random() if self.training else 1, random.Random(0)),
        Wrapped(linear(), before=nn.Sequential(nn.RReLU(), nn.InstanceNorm2d(3))),
    ],
)
def test_deterministic_models_are_ordinary(network):
    assert runner_of(network).traits.is_ordinary


@pytest.mark.parametrize("network", [Rarely(reseeded), Wrapped(linear(), lambda x: x + 0 * torch.randn_like(x))])
def test_a_draw_that_can_change_nothing_is_not_randomness(network):
    assert not runner_of(network).is_random


def test_another_threads_draws_are_not_the_models():
    def while_another_thread_draws(images):
        other = threading.Thread(target=lambda: (torch.rand(1), np.random.rand(), random.random()))
        other.start()
        other.join()
        return images

    assert runner_of(Wrapped(tiny_vit(), before=while_another_thread_draws)).traits.is_ordinary


def test_a_profiler_goes_on_after_the_watch():
    with cProfile.Profile() as profile:
        assert runner_of(DRAWS["numpy"]).is_random
        boundary_distance(linear(), pixels(), "l2")
    assert any(getattr(each.code, "co_name", "") == "boundary_distance" for each in profile.getstats())


BATCHWISE = {
    "BatchNorm": nn.BatchNorm2d(3, track_running_stats=False),
    "mean": lambda x: x - x.mean() + 0.5,
    "range": lambda x: (x - x.min()) / (x.max() - x.min()),
    "largest": lambda x: x / x.max(),
    "guessed scale": lambda x: x / 255 if x.max() > 1 else x,
    "size": lambda x: x + 0.1 / len(x),
    "earlier images": lambda x: x + 0.1 * (x.cumsum(0) - x),
}


@pytest.mark.parametrize("before", BATCHWISE.values(), ids=BATCHWISE)
def test_a_model_that_depends_on_the_batch_is_attacked_one_image_at_a_time(before):
    network = Wrapped(linear(3), before=before)
    result = ex.attack(network, pixels(), eps=0.05, steps=5)
    assert torch.allclose(result.logits, torch.cat([network(each[None]) for each in result.images]), atol=1e-4)
    assert result.success.all() and "rest of the batch" in result.warnings[0]


@pytest.mark.parametrize("noise", [torch.randn_like, lambda x: float(np.random.default_rng().normal())])
def test_noise_does_not_hide_dependence_on_the_batch(noise):
    assert runner_of(Wrapped(linear(), before=lambda x: x - x.mean() + noise(x))).traits.depends_on_batch
    assert not runner_of(Wrapped(linear(), before=lambda x: x + noise(x))).traits.depends_on_batch


def test_dependence_on_the_batch_after_a_softmax_is_noticed():
    network = Wrapped(linear(3), after=lambda z: (z / 9).softmax(1) + 0.1 * (z / 9).softmax(1).mean(0))
    assert runner_of(network).traits.depends_on_batch


class RunningMean(nn.Module):
    mean = 0.5

    def forward(self, images):
        self.mean = 0.9 * self.mean + 0.1 * float(images.mean())
        return images - self.mean


class Tent(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = linear(3)
        self.optimiser = torch.optim.SGD(self.parameters(), 0.01)

    @torch.enable_grad()
    def forward(self, images):
        logits = self.inner(images)
        torch.special.entr(logits.softmax(1)).sum().backward()
        self.optimiser.step()
        self.optimiser.zero_grad()
        return logits


@pytest.mark.parametrize(
    "make",
    [
        Tent,
        lambda: nn.Sequential(RunningMean(), linear()),
        lambda: nn.Sequential(linear(), nn.BatchNorm1d(2, track_running_stats=False)),
    ],
)
def test_a_model_with_no_answer_for_one_image_is_refused(make):
    with pytest.raises(ex.InputError, match="depends on the rest of the batch"):
        ex.attack(make(), pixels())


def test_a_model_that_fails_on_one_image_works():
    network, images = Wrapped(linear(3), after=lambda z: z.squeeze().log_softmax(1)), pixels(20)
    near = boundary_distance(linear(3), images, "linf") < 0.01
    assert torch.equal(ex.evaluate(network, images, eps=0.01).success, near)
    assert ex.evaluate(network, images[near][:1], eps=0.01).success.tolist() == [True]


def under(switch, part):
    def run(images):
        with switch():
            return part(images)

    return run


class Doubled(torch.autograd.Function):
    forward = staticmethod(lambda _, values: 2 * values)
    backward = staticmethod(lambda _, gradient: 2 * gradient)


def normalised_in_place(images):
    features = images.flatten(1).sqrt()
    features /= features.norm(dim=1, keepdim=True)
    return features


@pytest.mark.parametrize("switch", [torch.no_grad, torch.inference_mode, lambda: torch.set_grad_enabled(False)])
@pytest.mark.parametrize("part", [torch.sin, lambda x: (x.flatten(1) ** 2).view_as(x), Doubled.apply])
def test_a_branch_without_gradients_gets_its_true_one(switch, part):
    def gradient(branch):
        runner = runner_of(Wrapped(small_cnn(), before=lambda x: x + branch(x)))
        return runner.gradient(pixels(), lambda logits, _: logits[:, 0])[1]

    assert torch.allclose(gradient(under(switch, part)), gradient(part), atol=1e-5)


@pytest.mark.parametrize("switch", [torch.no_grad, torch.inference_mode])
def test_code_that_overwrites_what_a_gradient_needs_still_gets_one(switch):
    images = pixels().requires_grad_()
    (expected,) = torch.autograd.grad(linear()(F.normalize(images.flatten(1).sqrt()))[:, 0].sum(), images)
    runner = runner_of(Wrapped(linear(), before=under(switch, normalised_in_place)))
    assert torch.allclose(runner.gradient(images, lambda logits, _: logits[:, 0])[1], expected, atol=1e-5)


@pytest.mark.parametrize("switch", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("method", ["integrated-gradients", "grad-cam"])
def test_a_served_model_has_the_attributions_of_the_plain_one(switch, method):
    class Served(Wrapped):
        forward = switch()(Wrapped.forward)

    served, plain = (ex.attributions(kind(small_cnn()), pixels(2), method).maps for kind in (Served, Wrapped))
    assert torch.allclose(served, plain, atol=1e-5) and plain.any()


def test_a_straight_through_estimator_keeps_its_gradient():
    rounding = under(torch.no_grad, lambda x: (255 * x).round() / 255 - x)
    runner = runner_of(Wrapped(linear(), before=lambda x: x + rounding(x)))
    assert torch.allclose(
        runner.gradient(pixels(), lambda logits, _: logits[:, 0])[1].flatten(1), linear()[1].weight[0]
    )


def by_grad(network, images):
    with torch.enable_grad():
        return by_grad_alone(network, images)


def by_grad_alone(network, images):
    copy = images.detach().requires_grad_()
    return torch.autograd.grad(network(copy)[:, 0].sum(), copy)[0]


def by_backward_on_the_input(network, images):
    images.requires_grad = True
    network(images)[:, 0].sum().backward()
    return images.grad


def by_an_optimiser(network, images):
    shift = torch.zeros_like(images, requires_grad=True)
    network(images + shift)[:, 0].sum().backward()
    with torch.no_grad():
        shift += shift.grad
    return shift.detach()


class SteppingFirst(nn.Module):
    def __init__(self, slope, after=lambda x: x):
        super().__init__()
        self.inner, self.slope, self.after = linear(3), slope, after

    def forward(self, images):
        return self.inner(self.after(images + 0.01 * self.slope(self.inner, images).sign()))


@pytest.mark.parametrize("slope", [by_grad, by_grad_alone, by_backward_on_the_input, by_an_optimiser])
@pytest.mark.parametrize("after", [lambda x: x, torch.Tensor.detach], ids=["attached", "detached"])
def test_a_model_that_takes_a_gradient_is_evaluated_exactly(slope, after):
    network, images = SteppingFirst(slope, after), pixels(30)
    moved = images + 0.01 * linear(3)[1].weight[0].detach().sign().view(SHAPE)
    report = ex.evaluate(network, images, eps=0.01)
    assert torch.equal(report.success, boundary_distance(linear(3), moved, "linf") < 0.01)
    with torch.inference_mode():
        assert torch.allclose(runner_of(network).logits(images.clone()), linear(3)(moved), atol=1e-4)
    bypassing = bypassing_preprocessing(runner_of(network))
    assert torch.allclose(bypassing.gradient(images, lambda z, _: z[:, 1])[1].flatten(1), linear(3)[1].weight[1])


def test_a_purifier_may_take_a_gradient():
    model = ex.bpda(linear(3), lambda x: x + 0.01 * by_grad_alone(linear(3), x).sign())
    assert torch.allclose(model.runner(SHAPE).logits(pixels()), SteppingFirst(by_grad)(pixels()), atol=1e-4)


@pytest.fixture
def distributed(tmp_path):
    torch.distributed.init_process_group("gloo", f"file://{tmp_path / 'group'}", rank=0, world_size=1)
    yield nn.parallel.DistributedDataParallel
    torch.distributed.destroy_process_group()


def never_compiled(graph, inputs):
    raise AssertionError("The copy must not compile.")


def test_wrappers_are_taken_off_at_any_depth(distributed, tmp_path):
    inner = small_cnn().eval()
    wrapped = torch.compile(nn.DataParallel(distributed(inner)), backend=never_compiled)
    assert ex.load_model(wrapped).network is inner
    nested = Wrapped(wrapped)
    before = [type(each) for each in nested.modules()]
    runner = runner_of(nested)
    assert torch.allclose(runner.logits(pixels()), inner(pixels()), atol=1e-5)
    assert torch.allclose(runner.features(pixels()), inner[:-1](pixels()), atol=1e-5)
    assert not any(isinstance(each, nn.DataParallel | distributed) for each in runner.plain.modules())
    assert private_copy(nested).state_dict().keys() == nested.state_dict().keys()
    assert [type(each) for each in nested.modules()] == before
    torch.save(nested.state_dict(), tmp_path / "wrapped.pt")
    assert torch.equal(ex.load_model(Wrapped(small_cnn()), weights=tmp_path / "wrapped.pt")(pixels()), inner(pixels()))


def test_a_compiled_forward_runs_uncompiled_on_the_copys_weights():
    class Decorated(Wrapped):
        forward = torch.compile(Wrapped.forward, backend=never_compiled)

    assigned = Wrapped(linear())
    assigned.forward = torch.compile(assigned.forward, backend=never_compiled)
    for network in (Decorated(linear()), assigned):
        runner = runner_of(network)
        network.inner[1].weight.data.zero_()
        assert torch.allclose(runner.logits(pixels()), linear()(pixels()), atol=1e-5)


def test_a_part_that_is_frozen_by_no_grad_stays_frozen_in_training():
    class Probe(Wrapped):
        def forward(self, images):
            return self.after(under(torch.no_grad, self.inner)(images))

    network, images = Probe(linear(4), after=nn.Linear(4, 2)), ex.load_images(pixels(20), labels=[0, 1] * 10)
    trained = ex.train(images, architecture=network, method="pgd", epochs=1).model.network
    assert torch.equal(trained.inner[1].weight, network.inner[1].weight)
    assert not torch.equal(trained.after.weight, network.after.weight)
