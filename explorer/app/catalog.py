"""What the page may load, by name. It never takes a path: names come from the browser."""

import re
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from explorer.app import uploads
from explorer.app.call import Answer, Call, Upload
from explorer.core.assets import ASSETS
from explorer.core.classifier import Classifier, InputSpec
from explorer.core.errors import InputError
from explorer.core.progress import Run
from explorer.data.image_set import ImageSet
from explorer.data.labels import match_classes
from explorer.data.load import BUNDLED_SETS, bundled_folder, load_images
from explorer.data.public_sets import PUBLIC_SETS, download, read_public_set
from explorer.models.load import LIBRARIES, bundled_defences, bundled_models, load_model
from explorer.results import load_result

DEFAULT_MODEL, DEFAULT_IMAGES = "cifar10-standard", "cifar10-sample"
SUGGESTED_TIMM = ("timm/resnet18.a1_in1k", "timm/deit_tiny_patch16_224.fb_in1k")
SHOWN_IMAGES = {**dict.fromkeys(BUNDLED_SETS, 100), **dict.fromkeys(PUBLIC_SETS, 1000)}


def check_name(name: str, *, is_local: bool) -> None:
    """Refuse what `load_model` would take for a path or for code."""
    if name in (*bundled_models(), *bundled_defences()):
        return
    if not name.startswith(LIBRARIES) or not re.fullmatch(r"\w+(/\w[\w.-]*){1,2}", name) or Path(name).exists():
        raise InputError(f"There is no model named {name!r}. Names start with one of {', '.join(LIBRARIES)}.")
    if name.startswith("hf/") and not is_local:
        raise InputError("Anyone can publish on the Hub, so only the server's own machine may name a model there.")


def open_model(
    source: str | Upload | Classifier, weights: Upload | None = None, device: str | None = None, **options: Any
) -> Classifier:
    """The page's `load_model`."""
    if isinstance(source, str):
        check_name(source, is_local=True)
    if isinstance(source, Upload):
        model = uploads.open_model(source, None, device)
    elif weights is not None:
        model = uploads.open_model(weights, source, device)
    else:
        model = _shared_model(source, device) if isinstance(source, str) else load_model(source, device=device)
    return uploads.checked_size(load_model(model, **options)) if options else model


@lru_cache(maxsize=20)
def _shared_model(name: str, device: str | None) -> Classifier:
    """Visitors share the models, which no method changes."""
    return load_model(name, device=device)


def open_images(source: Any, model: Any = None, labels: Any = None, **options: Any) -> Run[ImageSet]:
    """The page's `load_images`."""
    if isinstance(source, Upload | list):
        files = [*(source if isinstance(source, list) else [source]), *([] if labels is None else [labels])]
        return uploads.open_images(files, model)
    if isinstance(source, str) and source not in SHOWN_IMAGES:
        raise InputError(f"There is no image set named {source!r}.")
    if isinstance(source, str) and source in PUBLIC_SETS:
        yield from download(source)
        return match_classes(read_public_set(source, model.spec, None, options["limit"]), model)
    # By its path, as a folder of that name on the server would come first.
    source = bundled_folder(source) if isinstance(source, str) else source
    return load_images(source, model=model, labels=labels, **options)


def images_for(model_name: str) -> str:
    """The bundled set that suits a bundled model, or a library's."""
    return {"cifar10": DEFAULT_IMAGES, "mnist": "mnist-sample"}.get(model_name.partition("-")[0], "photos")


def images_like(spec: InputSpec) -> str:
    """The bundled set nearest to what the user's model takes."""
    if spec.channels == 1:
        return "mnist-sample"
    return "photos" if spec.size is not None and max(spec.size) > 64 else DEFAULT_IMAGES


@cache
def recorded(name: str) -> Answer:
    call = Call("load_result", f"recorded/{name}").called("recorded", "A recorded run")
    return Answer(call, load_result(ASSETS / "recorded" / f"{name}.safetensors"))


@cache
def recorded_names(prefix: str = "") -> list[str]:
    return sorted(each.stem for each in (ASSETS / "recorded").iterdir() if each.name.startswith(prefix))
