"""The user's own class, named as `file.py:Name` or `package.module:Name`."""

import pkgutil
import re
import runpy
import sys
from pathlib import Path

from torch import nn

from explorer.core.errors import InputError, a_kind


def names_code(source: object) -> bool:
    return isinstance(source, str) and re.fullmatch(r"(.+\.py|[\w.]{2,}):\w+", source) is not None


def make_own_network(source: str) -> nn.Module:
    """Run the user's code. Never call this with text that came from a browser or a file."""
    place, _, name = source.rpartition(":")
    try:
        made = _in_file(Path(place).expanduser(), name) if place.endswith(".py") else pkgutil.resolve_name(source)
        network = made if isinstance(made, nn.Module) else made()  # type: ignore[operator]
    except InputError:
        raise
    except Exception as error:  # It is the user's code, and can fail in any way.
        raise InputError(
            f"Could not make {source} ({type(error).__name__}: {error}). "
            "It must be a module, or a class or function that makes one with no arguments."
        ) from error
    if not isinstance(network, nn.Module):
        raise InputError(f"{source} makes {a_kind(network)}, not an nn.Module.")
    return network


def _in_file(path: Path, name: str) -> object:
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    # As when the file is run as a script, it can import its neighbours.
    if (folder := str(path.resolve().parent)) not in sys.path:
        sys.path.insert(0, folder)
    defined = runpy.run_path(str(path))
    if name not in defined:
        raise InputError(f"{path} defines no {name}.")
    return defined[name]
