"""Image classifiers of the transformers library, from the Hugging Face Hub or a folder. Their own code never runs."""

from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from explorer.core.classifier import Classifier, InputSpec
from explorer.core.errors import InputError

_NO_CODE: dict[str, Any] = {"trust_remote_code": False}


def load_hugging_face(
    source: str | Path, device: torch.device, *, pretrained: bool, class_count: int | None = None
) -> Classifier:
    """`source` is a repository's name, or the `Path` of a folder that `save_pretrained` wrote."""
    name = source.resolve().name if isinstance(source, Path) else f"hf/{source}"
    try:
        from huggingface_hub import snapshot_download
        from transformers import AutoImageProcessor
    except ImportError as error:
        raise InputError(f"{name} needs the transformers library: pip install transformers") from error
    try:
        # By itself, transformers would take a name for a path, and fall back on pickled weights.
        wanted = ["*.json", *(["*.safetensors"] if pretrained else [])]
        folder = source if isinstance(source, Path) else Path(snapshot_download(source, allow_patterns=wanted))
        network = _network(folder, pretrained, class_count)
        spec = _input_spec(AutoImageProcessor.from_pretrained(folder, **_NO_CODE), network.config)
    except Exception as error:  # Downloads and odd repositories fail in many ways.
        reason = str(error).strip().partition("\n")[0]
        raise InputError(f"Could not open {name} as an image classifier: {reason}") from error
    refuse_several_labels(network.config, name)
    names = [network.config.id2label[index].partition(",")[0] for index in range(network.config.num_labels)]
    classes = None if class_count or names[0] == "LABEL_0" else names
    if classes is not None and len(classes) == 1:
        classes = [f"not {classes[0]}", *classes]
    return Classifier(network.eval().to(device), name=name, spec=spec, device=device, classes=classes)


def refuse_several_labels(config: Any, name: str) -> None:
    """With one output, the same training gives an ordinary classifier of two classes."""
    if getattr(config, "problem_type", None) == "multi_label_classification" and getattr(config, "num_labels", 2) > 1:
        raise InputError(
            f"{name} gives several labels for one image: its config's problem_type is multi_label_classification. "
            "Every method here needs one class for each image. To study one label, wrap the model in a module that "
            "returns that logit alone, and set config.problem_type = None."
        )


def _network(folder: Path, pretrained: bool, class_count: int | None) -> Any:
    from transformers import AutoConfig, AutoModelForImageClassification

    # A configuration can name an attention kernel to download.
    options = {"attn_implementation": "eager", **_NO_CODE}
    config = AutoConfig.from_pretrained(folder, **_NO_CODE)
    if not pretrained:
        config.num_labels = class_count or config.num_labels
        return AutoModelForImageClassification.from_config(config, **options)
    network, report = AutoModelForImageClassification.from_pretrained(
        folder, config=config, use_safetensors=True, output_loading_info=True, **options
    )
    if missing := sorted(report["missing_keys"]):
        raise InputError(f"it has no weights for {', '.join(missing[:4])}, which would be left random.")
    return network


def _input_spec(processor: Any, config: Any) -> InputSpec:
    """Processors state their arithmetic in many ways, so it is measured on plain colours."""
    mode = "L" if getattr(config, "num_channels", 3) == 1 else "RGB"

    def processed(colour: str) -> Tensor:
        return processor(Image.new(mode, (64, 64), colour), return_tensors="pt")["pixel_values"][0].double()

    black, white, red = processed("black"), processed("white"), processed("red")
    std = 1 / (white - black)[:, 0, 0]
    if mode == "RGB" and (red - black)[0, 0, 0] * std[0] < 0.5:
        raise InputError("it takes its colours in another order than RGB. Wrap it in a module that reorders them.")
    height = black.shape[1]
    size = dict(processor.size)
    resized = size.get("shortest_edge") or size.get("height") or height
    keeps_shape = bool(size.get("shortest_edge"))
    if share := getattr(processor, "crop_pct", None):
        # ConvNeXt's processor, which ResNets share, crops below 384 pixels and squashes from there.
        resized, keeps_shape = (int(height / share), True) if height < 384 else (height, False)
    return InputSpec(
        channels=len(black),
        size=list(black.shape[1:]),
        mean=(-black[:, 0, 0] * std).round(decimals=6).tolist(),
        std=std.round(decimals=6).tolist(),
        crop_fraction=1.0 if resized <= height else height / (resized + 0.5),
        crop_mode="center" if keeps_shape else "squash",
        interpolation=Image.Resampling(processor.resample).name.lower(),
    )
