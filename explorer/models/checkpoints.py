"""Saved models, and putting weights into a network."""

import warnings
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from explorer.core.classifier import Classifier, InputSpec
from explorer.core.draws import global_state_kept
from explorer.core.errors import InputError
from explorer.core.scores import Readout
from explorer.core.storage import PathLike, is_safetensors, read_stored, under
from explorer.models.contrastive_head import ContrastiveHead
from explorer.models.denoisers import Defence, behind
from explorer.models.networks import build_network
from explorer.models.purifier import BEHIND_PURIFIER, Purifying, behind_purifier
from explorer.models.state_dicts import StateDicts, read_state_dicts
from explorer.models.weight_choice import without_wrappers

WEIGHTS = "weights."
"""Starts the names of a model's tensors inside a result."""
DEFENCE_KIND = "black-box-defence"


def read_checkpoint(path: PathLike) -> tuple[dict[str, Any], StateDicts]:
    """The description and tensors of a saved model. Another program's checkpoint has an empty description."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    if not is_safetensors(path):
        return {}, read_state_dicts(path)
    description, tensors = read_stored(path)
    if description.get("kind") == "training":
        description, tensors = model_within(description["fields"] | tensors)
    elif description.get("kind", "model") not in ("model", DEFENCE_KIND):
        raise InputError(f"{path} holds a result, not a model. Open it with load_result.")
    return description, {"": tensors}


def model_within(stored: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The description and tensors of the model inside a stored training result."""
    return stored["model"], under(WEIGHTS, stored)


def load_weights(network: nn.Module, weights: dict[str, Tensor]) -> None:
    """Load all of the weights, or refuse."""
    expected = network.state_dict().keys()
    # The weights may have been saved with other wrappers than the network has, at any depth.
    own_names = {without_wrappers(key): key for key in expected}
    renamed = {own_names.get(without_wrappers(key), without_wrappers(key)): each for key, each in weights.items()}
    if weights.keys() != expected and len(renamed) == len(weights):
        weights = renamed
    try:
        network.load_state_dict(weights)
    except RuntimeError as error:
        raise InputError(f"The weights do not fit the model. {' '.join(str(error).split())[:600]}") from error


def other_class_count(network: nn.Module, weights: dict[str, Tensor]) -> int | None:
    """The outputs of the weights' last layer, if fine-tuning has changed them from the network's."""
    name, layer = [each for each in network.named_modules() if isinstance(each[1], nn.Linear | nn.Conv2d)][-1]
    found = next((each for key, each in weights.items() if f".{key}".endswith(f".{name}.weight")), None)
    return len(found) if found is not None and found.ndim and len(found) != len(layer.weight) else None  # type: ignore[arg-type]


def restore(
    description: dict[str, Any],
    tensors: dict[str, Tensor],
    device: torch.device,
    network: nn.Module | None = None,
) -> Classifier:
    """The classifier that `Classifier.stored` described. `network` is needed for the user's own class."""
    if BEHIND_PURIFIER in description.get("card", {}):
        return _restore_behind_purifier(description, tensors, device, network)
    if network is None:
        if not description.get("blueprint"):
            raise InputError(
                "This file holds weights but no architecture. Name one, such as timm/resnet18, or your own: "
                "load_model(architecture, weights=path)."
            )
        network = build_network(description["blueprint"])
    model = Classifier(
        network,
        name=description["name"],
        spec=InputSpec(**description["spec"]),
        device=device,
        classes=description["classes"],
        blueprint=description["blueprint"],
        card=description["card"],
        head=description["head"] and ContrastiveHead(description["head"]),
        readout=Readout(**description.get("readout", {})),
    )
    load_weights(model, tensors)
    return model.eval().to(device)


def _restore_behind_purifier(
    description: dict[str, Any], tensors: dict[str, Tensor], device: torch.device, network: nn.Module | None
) -> Classifier:
    """A file cannot hold the purifier, which is code, so `network` has to bring it."""
    described, advice = description["card"][BEHIND_PURIFIER], "load_model(bpda(architecture, purifier), weights=path)"
    if network is None:
        raise InputError(f"This model was saved behind a purifier, which is code and not in the file. Use {advice}.")
    if not (isinstance(network, nn.Sequential) and isinstance(network[0], Purifying)):
        warnings.warn(f"This is the model without the purifier that it was saved behind. See {advice}.", stacklevel=2)
        return restore(described, under("network.1.", tensors), device, network)
    load_weights(network[0], under("network.0.", tensors))
    inner = restore(described, under("network.1.", tensors), device, network.get_submodule("1.network"))
    spec, readout = InputSpec(**description["spec"]), Readout(**description["readout"])
    if any(spec.mean) or any(each != 1 for each in spec.std):
        raise InputError(
            "This model was saved with its normalisation in front of its purifier, which must see pixels in [0, 1]. "
            "Make it again, as bpda(load_model(network, mean=..., std=...), purifier)."
        )
    model = behind_purifier(network[0].to(device), inner)
    return model.but(name=description["name"], spec=spec, readout=readout, classes=description["classes"])


def restore_defence(stored: dict[str, Any], black_box: Classifier) -> Classifier:
    """The black box behind the defence in a stored result of `robustify`."""
    with global_state_kept():
        defence = Defence(stored["blueprint"])
    load_weights(defence, under(WEIGHTS, stored))
    card = {name: stored[name] for name in ("variant", "queries", "command")} | {"sigma": stored["settings"]["sigma"]}
    return behind(defence.requires_grad_(False), black_box, f"{black_box.name} behind {stored['variant']}", card)
