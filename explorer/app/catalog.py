"""What the page may load, by name. It never takes a path: names come from the browser."""

import hashlib
import re
from functools import cache, lru_cache
from pathlib import Path
from typing import TypeVar

from explorer.app.script import Source, call
from explorer.core.assets import ASSETS, cache_folder
from explorer.core.classifier import Classifier, InputSpec
from explorer.core.errors import InputError
from explorer.core.progress import Run
from explorer.core.result import Result
from explorer.data.image_set import ImageSet
from explorer.data.labels import match_classes
from explorer.data.load import BUNDLED_SETS, load_images
from explorer.data.public_sets import PUBLIC_SETS, read_public_set
from explorer.models.load import LIBRARIES, bundled_defences, bundled_models, load_model
from explorer.results import load_result
from explorer.run.execution import executed

R = TypeVar("R", bound=Result)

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


@lru_cache(maxsize=20)
def open_model(name: str, device: str) -> Classifier:
    """Visitors share the models, which no method changes."""
    check_name(name, is_local=True)
    return load_model(name, device=device)


def open_images(name: str, model: Classifier) -> ImageSet:
    if name not in SHOWN_IMAGES:
        raise InputError(f"There is no image set named {name!r}.")
    if name in PUBLIC_SETS:
        return match_classes(read_public_set(name, model.spec, None, SHOWN_IMAGES[name]), model)
    return load_images(name, model=model, limit=SHOWN_IMAGES[name])


def kept_run(*identity: object) -> Path:
    """Where an unfinished run lies. It is named by all that decides it, so only the same run finds it again."""
    return cache_folder() / "unfinished" / hashlib.sha256(repr(identity).encode()).hexdigest()[:32]


def resumed(run: Run[R], *identity: object) -> Run[R]:
    """A run that goes on from where the same one was cancelled, or its server killed."""
    result = yield from executed(run, path := kept_run(*identity))
    path.unlink(missing_ok=True)
    return result


def images_for(model_name: str) -> str:
    """The bundled set that suits a bundled model, or a library's."""
    return {"cifar10": DEFAULT_IMAGES, "mnist": "mnist-sample"}.get(model_name.partition("-")[0], "photos")


def images_like(spec: InputSpec) -> str:
    """The bundled set nearest to what the user's model takes."""
    if spec.channels == 1:
        return "mnist-sample"
    return "photos" if spec.size is not None and max(spec.size) > 64 else DEFAULT_IMAGES


@cache
def recorded(name: str) -> Result:
    return load_result(ASSETS / "recorded" / f"{name}.safetensors")


def recorded_names(prefix: str = "") -> list[str]:
    return sorted(each.stem for each in (ASSETS / "recorded").iterdir() if each.name.startswith(prefix))


def recorded_source(name: str) -> Source:
    return call("load_result", f"recorded/{name}")
