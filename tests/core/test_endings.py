"""Networks that end in probabilities, votes or one score, against linear models whose boundaries are known."""

import pytest
import torch
from torch import nn
from torch.nn import functional as F

import explorer as ex
from tests.known import Wrapped, boundary_distance, linear, pixels

SHAPE = (3, 8, 8)


def votes(logits):
    return F.one_hot(logits.argmax(-1), logits.shape[-1]).float()


def counted(logits):
    counts = torch.zeros_like(logits)
    counts[torch.arange(len(logits)), logits.max(1).indices] += 1
    return counts


class Ensemble(nn.Module):
    def __init__(self, join, count=3, classes=5):
        super().__init__()
        self.members, self.join = nn.ModuleList(linear(classes, seed=each) for each in range(count)), join

    def forward(self, images):
        return self.join([each(images) for each in self.members])


def one_logit(after=lambda z: z):
    """The second logit of `linear()`, less the first."""
    network, two = linear(1), linear()[1]
    network[1].load_state_dict({name: each[1:] - each[:1] for name, each in two.state_dict().items()})
    return Wrapped(network, after=after)


ENDINGS = {
    "sigmoid": torch.sigmoid,
    "sigmoid in place": lambda z: z.sigmoid_(),
    "sigmoid by hand": lambda z: 1 / (1 + (-z).exp()),
    "log of sigmoid": F.logsigmoid,
    "tanh": torch.tanh,
    "percentages": lambda z: 100 * (50 * z).softmax(1),
    "log of softmax": lambda z: ((50 * z).softmax(1) + 1e-8).log(),
    "softmax by hand": lambda z: F.normalize((z - z.amax(1, keepdim=True)).exp(), p=1),
    "softmin": lambda z: F.softmin(-z, 1),
    "rounded": lambda z: (50 * z).softmax(1).round(decimals=2),
    "one-hot": votes,
    "whole numbers": lambda z: votes(z).long(),
    "scatter": lambda z: torch.zeros_like(z).scatter_(1, z.topk(1).indices, 1.0),
    "counted": counted,
    "from detached scores": lambda z: F.one_hot(z.data.max(1)[1], 5).float(),
    "in a loop": lambda z: torch.tensor([[float(each == top) for each in range(5)] for top in z.argmax(1).tolist()]),
    "in NumPy": lambda z: torch.eye(5)[z.detach().cpu().numpy().argmax(1).tolist()],
    "equal to the largest": lambda z: z == z.max(1, keepdim=True).values,
    "rows of the identity": lambda z: torch.eye(5)[z.softmax(1).argmax(1)],
}


@pytest.mark.parametrize("ending", ENDINGS.values(), ids=ENDINGS)
def test_exactly_the_images_near_a_boundary_fall(ending):
    network, images = Wrapped(linear(5), after=ending), pixels(40)
    report = ex.evaluate(network, images, eps=2 / 255)
    assert torch.equal(report.success, boundary_distance(linear(5), images, "linf") < 2 / 255)
    assert torch.equal(report.predictions, network(report.images).float().argmax(1))
    assert "lie behind" in report.warnings[0] and len(report.warnings) == 1


def test_a_scripted_sigmoid_is_bypassed_on_every_call():
    runner = ex.load_model(torch.jit.script(nn.Sequential(linear(3), nn.Sigmoid()))).runner(SHAPE)
    for _ in range(4):
        _, gradient = runner.gradient(pixels(), lambda logits, _: logits[:, 1])
        assert torch.allclose(gradient.flatten(1), linear(3)[1].weight[1].expand(6, -1), atol=1e-5)


def test_a_softmax_is_bypassed_after_hidden_sigmoids_and_numpy_in_batches_of_any_size():
    inner = nn.Sequential(linear(128), nn.Sigmoid(), nn.Linear(128, 128))
    network = Wrapped(inner, lambda x: torch.tensor(x.detach().numpy()), lambda z: z.softmax(1))
    for count in (1, 256):
        assert torch.allclose(
            ex.load_model(network).runner(SHAPE).logits(pixels(count)), inner(pixels(count)), atol=1e-4
        )


JOINS = {
    "mean": lambda each: torch.stack([z.softmax(1) for z in each]).mean(0),
    "sum": lambda each: sum(z.softmax(1) for z in each) / 3,
    "members second": lambda each: torch.stack(each, 1).softmax(2).mean(1),
    "members last": lambda each: torch.stack(each, 2).softmax(1).mean(2),
    "one batch": lambda each: torch.cat(each).softmax(1).view(3, -1, 5).mean(0),
    "log": lambda each: torch.stack(each).log_softmax(2).logsumexp(0),
    "sigmoids": lambda each: torch.stack(each).sigmoid().mean(0),
    "weighted": lambda each: torch.einsum("k,knc->nc", torch.tensor([0.2, 0.3, 0.5]), torch.stack(each).softmax(2)),
    "votes": lambda each: votes(torch.stack(each)).sum(0),
    "majority": lambda each: F.one_hot(torch.stack([z.argmax(1) for z in each]).mode(0).values, 5).float(),
}


@pytest.mark.parametrize("join", JOINS.values(), ids=JOINS)
def test_a_sure_ensemble_keeps_its_predictions_and_has_a_gradient(join):
    network, images = Ensemble(lambda each: join([300 * z for z in each])), pixels(200)
    runner = ex.load_model(network).runner(SHAPE)
    logits, gradient = runner.gradient(images, lambda logits, _: logits[:, 0] - logits[:, 1])
    assert torch.equal(logits.argmax(1), network(images).argmax(1))
    assert (gradient.flatten(1).norm(dim=1) > 1e-2).all()
    assert len(runner.plain.ending.weights) == 3


def test_two_sure_members_fall_where_the_sum_of_their_logits_does():
    network, summed = Ensemble(lambda each: sum((2 * z).softmax(1) for z in each) / 2, 2, 2), linear()
    summed[1].load_state_dict(
        {key: each + linear(seed=1)[1].state_dict()[key] for key, each in summed[1].state_dict().items()}
    )
    distance = boundary_distance(summed, pixels(60), "linf")
    success = ex.evaluate(network, pixels(60), eps=0.01).success
    assert success[distance < 0.009].all() and not success[distance > 0.0101].any()


def test_a_members_weight_is_measured():
    weights = ex.load_model(Ensemble(JOINS["weighted"])).runner(SHAPE).plain.ending.weights
    assert weights == pytest.approx([0.2, 0.3, 0.5], abs=1e-4)


def test_a_tie_of_saturated_sigmoids_goes_as_in_the_model():
    network, images = Wrapped(linear(5), after=lambda z: (300 * z).sigmoid()), pixels(60)
    assert not torch.equal(network(images).argmax(1), linear(5)(images).argmax(1))
    assert torch.equal(ex.load_model(network).runner(SHAPE).verdict(images).argmax(1), network(images).argmax(1))


def test_probabilities_in_another_order_are_not_taken_for_the_scores_behind_them():
    network = Wrapped(linear(5), after=lambda z: 100 * z.softmax(1).flip(1))
    assert torch.allclose(ex.load_model(network).runner(SHAPE).logits(pixels()), network(pixels()).log(), atol=1e-4)


@pytest.mark.parametrize(
    "network",
    [
        nn.Sequential(linear(5), nn.Sigmoid(), nn.Linear(5, 5, bias=False)),
        Wrapped(linear(5), after=lambda z: z * z.sigmoid()),
        Wrapped(linear(5), after=lambda z: z.log_softmax(1)),
        Ensemble(lambda each: torch.stack(each).max(0).values),
    ],
    ids=["hidden sigmoid", "gate", "log_softmax", "largest logit"],
)
def test_logits_are_left_as_they_are(network):
    runner = ex.load_model(network).runner(SHAPE)
    assert runner.traits.is_ordinary
    assert torch.allclose(runner.logits(pixels()), network(pixels()), atol=1e-5)


@pytest.mark.parametrize(
    "after",
    [
        lambda z: z,
        torch.squeeze,
        lambda z: z[:, 0].sigmoid(),
        lambda z: (100 * z).sigmoid(),
        lambda z: 1 - (-z).sigmoid(),
        lambda z: torch.cat([0 * z, z], 1).softmax(1)[:, 1],
        lambda z: torch.cat([1 - z.sigmoid(), z.sigmoid()], 1),
        lambda z: (z > 0).float(),
    ],
)
def test_one_score_stands_for_two_classes(after):
    images = ex.load_images(pixels(30), labels=linear()(pixels(30)).argmax(1))
    report = ex.evaluate(one_logit(after), images, eps=0.005)
    assert (report.clean_accuracy, report.classes) == (1, ["0", "1"])
    assert torch.equal(report.success, boundary_distance(linear(), pixels(30), "linf") < 0.005)


@pytest.mark.parametrize(
    ("after", "threshold"), [(lambda z: z, 1.5), (torch.sigmoid, torch.tensor(1.5).sigmoid().item())]
)
def test_a_threshold_moves_the_boundary_wherever_the_model_goes(after, threshold, tmp_path):
    model, images = ex.load_model(one_logit(after), threshold=threshold, classes=["well", "ill"]), pixels(30)
    expected = F.pad(one_logit()(images) - 1.5, (1, 0))
    reopened = ex.load_model(one_logit(after), weights=model.save(tmp_path / "model.safetensors"))
    assert torch.allclose(model(images), expected, atol=1e-4)
    for each in (model, reopened, ex.bpda(model, lambda x: x), ex.load_model(Wrapped(model))):
        assert torch.allclose(each.runner(SHAPE).logits(images), expected, atol=1e-4)


def test_a_small_logit_is_not_taken_for_a_probability():
    network = one_logit(lambda z: 0.2 + z / 1000)
    assert ex.load_model(network).runner(SHAPE).logits(pixels()).argmax(1).tolist() == [1] * 6


def test_a_probability_from_outside_torch_is_read_as_one():
    network = one_logit(lambda z: torch.from_numpy(z.detach().sigmoid().numpy()))
    assert torch.equal(ex.load_model(network).runner(SHAPE).logits(pixels()).argmax(1), linear()(pixels()).argmax(1))


@pytest.mark.parametrize(
    ("network", "threshold", "message"),
    [
        (linear(3), 0.5, "one output"),
        (one_logit(torch.sigmoid), 2, "between 0.00 and 1.00"),
        (one_logit(), "high", "threshold"),
        (Wrapped(linear(5), after=lambda z: z.argmax(1).float()), None, "a label for each image"),
        (Wrapped(linear(5), after=lambda z: z.argmax(1)), None, "one score for each of"),
    ],
)
def test_what_cannot_be_two_classes_is_refused(network, threshold, message):
    with pytest.raises(ex.InputError, match=message):
        ex.attack(ex.load_model(network, threshold=threshold), pixels())


def test_a_model_with_one_probability_trains_as_its_logit_does():
    images = ex.load_images(pixels(40), labels=linear(seed=3)(pixels(40)).argmax(1))
    squashed, plain = (
        ex.train(images, architecture=network, method="standard", epochs=2).model(pixels())
        for network in (one_logit(torch.sigmoid), one_logit())
    )
    assert torch.allclose(squashed, plain, atol=1e-4)
    assert not torch.allclose(plain[:, 1:], one_logit()(pixels()), atol=1e-2)


def test_a_trained_network_is_no_more_robust_for_ending_in_votes():
    model, digits = ex.load_model("mnist-standard"), ex.load_images("mnist-sample")[::40]
    plain, voting = (ex.attack(Wrapped(model, after=each), digits, eps=0.15) for each in (nn.Identity(), votes))
    assert torch.equal(voting.success, plain.success) and plain.success.any()
