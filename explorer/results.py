"""`load_result`: reopen whatever `result.save` wrote."""

from pathlib import Path
from typing import Any

import explorer.api  # noqa: F401 (each kind of result is some verb's, and is known once that is imported)
from explorer.core.assets import ASSETS
from explorer.core.errors import InputError
from explorer.core.result import KINDS, SLOT_TENSOR
from explorer.core.storage import PathLike, is_safetensors, read_stored
from explorer.smoothing.logs import read_log

_HINTS = {
    "model": " It holds a model: open it with load_model.",
    "checkpoint": " It is a checkpoint with no result yet: make the same call again to go on.",
}


def load_result(path: PathLike) -> Any:
    """A result of the kind that was saved. It needs neither model nor images.

    Args:
        path: A saved result, a checkpoint, a certification log, or a bundled "recorded/<name>".
    """
    file, bundled = Path(path).expanduser(), ASSETS / f"{path}.safetensors"
    if not file.exists() and file.parent == Path("recorded") and bundled.is_file():
        file = bundled
    if file.is_file() and file.suffix != ".safetensors" and not is_safetensors(file):
        return read_log(file)
    description, tensors = read_stored(file)
    if (kind := description.get("kind", "")) not in KINDS:
        raise InputError(f"{path} is not a saved result.{_HINTS.get(kind, '')}")
    tensors = {name: each for name, each in tensors.items() if not name.startswith(SLOT_TENSOR)}
    try:
        return KINDS[kind].from_stored(description["fields"] | tensors)
    except (KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged: {error}.") from error
