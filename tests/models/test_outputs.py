"""Networks that return more than their logits."""

import argparse
from collections import namedtuple
from dataclasses import dataclass
from types import SimpleNamespace

import pytest
import torch
from torch import nn

import explorer as ex
from explorer.core.flags import MODEL_FLAGS, add_flags, take
from tests.known import linear, pixels

SHAPE = (3, 8, 8)
Pair = namedtuple("Pair", "features logits")


@dataclass
class Outputs:
    embedding: torch.Tensor
    prediction: torch.Tensor


class Heads(nn.Module):
    def __init__(self, pack, width=16):
        super().__init__()
        torch.manual_seed(0)
        self.body, self.head, self.side, self.pack = linear(width), nn.Linear(width, 4), nn.Linear(width, 7), pack

    def forward(self, images):
        features = self.body(images)
        return self.pack(SimpleNamespace(features=features, logits=self.head(features), side=self.side(features)))


def assert_reads_the_logits(model, width=16):
    expected = Heads(lambda made: made.logits, width)(pixels())
    assert torch.allclose(model(pixels()), expected)
    assert torch.allclose(model.runner(SHAPE).logits(pixels()), expected, atol=1e-5)
    assert torch.allclose(model.runner(SHAPE).logits(pixels()[:1]), expected[:1], atol=1e-5)


@pytest.mark.parametrize(
    "pack",
    [
        lambda made: (made.features, made.logits),
        lambda made: (made.logits, made.features),
        lambda made: [[made.features[..., None, None], made.features], made.logits],
        lambda made: (made.logits, 2 * made.logits),
        lambda made: (made.logits, made.logits.argmax(1), made.logits.amax(1), made.logits.sum()),
        lambda made: (None, made.logits),
        lambda made: {"z": made.features, "y": made.logits},
        lambda made: {"rotation": made.side, "scores": made.logits},
        lambda made: {"y": made.logits, "aux": made.side},
        lambda made: Pair(made.side, made.logits),
        lambda made: Outputs(made.side, made.logits),
    ],
)
def test_the_logits_are_told_from_the_rest(pack):
    assert_reads_the_logits(ex.load_model(Heads(pack)))


@pytest.mark.parametrize(
    ("pack", "width"),
    [(lambda made: (made.side, made.logits), 16), (lambda made: (made.features, made.logits), 4)],
    ids=["two heads", "as many features as classes"],
)
def test_where_they_cannot_be_told_the_message_has_the_remedy(pack, width, tmp_path):
    with pytest.raises(ex.InputError, match=r"1 of shape \(2, 4\).*output="):
        ex.attack(Heads(pack, width), pixels())
    model = ex.load_model(Heads(pack, width), output=1)
    reopened = ex.load_model(Heads(pack, width), weights=model.save(tmp_path / "model.safetensors"))
    for each in (model, reopened, ex.load_model(model, output=-1), ex.bpda(model, lambda x: x)):
        assert_reads_the_logits(each, width)


def test_the_number_of_classes_settles_it():
    assert_reads_the_logits(ex.load_model(Heads(lambda made: (made.side, made.logits)), classes=list("abcd")))


@pytest.mark.parametrize(
    ("pack", "output", "message"),
    [
        (lambda made: {"a": made.logits}, "b", "names no tensor"),
        (lambda made: (made.logits,), 3, "names no tensor"),
        (lambda made: made.logits, 0, "only one"),
        (lambda made: made.logits, 0.5, "a position or a name"),
        (lambda made: {"pooler_output": made.features}, None, "nothing shows"),
    ],
)
def test_a_wrong_output_is_refused(pack, output, message):
    with pytest.raises(ex.InputError, match=message):
        ex.attack(ex.load_model(Heads(pack), output=output), pixels())


def test_the_flags_reach_load_model():
    parser = argparse.ArgumentParser()
    add_flags(parser, MODEL_FLAGS)
    options = take(vars(parser.parse_args(["--logits", "1", "--threshold", "-0.5"])), MODEL_FLAGS)
    model = ex.load_model(Heads(lambda made: (made.features, made.logits[:, 0])), **options)
    assert torch.allclose(model(pixels())[:, 1], Heads(lambda made: made.logits)(pixels())[:, 0] + 0.5)


def test_a_config_for_several_labels_is_refused():
    network = linear(3)
    network.config = SimpleNamespace(problem_type="multi_label_classification", num_labels=3)
    with pytest.raises(ex.InputError, match="several labels"):
        ex.load_model(nn.Sequential(network))
