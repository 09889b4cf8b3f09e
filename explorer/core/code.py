"""What a function's bytecode says and which names it reads, and whether it is the user's or a library's."""

import dis
import hashlib
import site
import sys
import sysconfig
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

# Too large to read through, and not in the habit of keeping a model's settings in globals. Any other package may be
# the user's own defence, and is read as the user's code is.
_WELL_KNOWN = frozenset(
    {"explorer", "torch", "torchvision", "timm", "transformers", "safetensors", "huggingface_hub", "triton"}
    | {"numpy", "scipy", "pandas", "PIL", "cv2", "sklearn", "skimage", "matplotlib", "tqdm", "typing_extensions"}
)


@dataclass(frozen=True)
class Reading:
    digest: str
    """Without the file's name, its comments and its line numbers."""
    chains: tuple[tuple[str, ...], ...]
    """Each global that is read, with the attributes that follow it: ("config", "LEVELS")."""
    imports: tuple[tuple[str, tuple[str, ...]], ...]
    """For each import inside the function: the module, with any leading dots, and the names taken from it."""
    words: frozenset[str]
    """Its names and its constant strings."""
    writes_globals: bool


@lru_cache(maxsize=8192)
def read_code(code: CodeType) -> Reading:
    inner = [read_code(each) for each in code.co_consts if isinstance(each, CodeType)]
    chains: list[list[str]] = []
    imports, in_chain = [], False
    steps = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
    for place, step in enumerate(steps):
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            chains.append([step.argval])
            in_chain = True
        elif in_chain := in_chain and step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            chains[-1].append(step.argval)
        elif step.opname == "IMPORT_NAME":
            imports.append(("." * steps[place - 2].argval + step.argval, steps[place - 1].argval or ()))
    signature = code.co_argcount, code.co_kwonlyargcount, code.co_flags, code.co_varnames, code.co_freevars
    said = code.co_code, code.co_exceptiontable, code.co_names, signature, [_constant(each) for each in code.co_consts]
    strings = [each for each in code.co_consts if isinstance(each, str)]
    return Reading(
        hashlib.sha256(repr(said).encode()).hexdigest(),
        tuple(dict.fromkeys([*map(tuple, chains), *(chain for each in inner for chain in each.chains)])),
        (*imports, *(found for each in inner for found in each.imports)),
        frozenset(code.co_names).union(strings, *(each.words for each in inner)),
        any(each.opname == "STORE_GLOBAL" for each in steps) or any(each.writes_globals for each in inner),
    )


def _constant(value: Any) -> Any:
    if isinstance(value, CodeType):
        return read_code(value).digest
    # A set's order differs from one process to the next.
    return sorted(map(repr, value)) if isinstance(value, frozenset) else value


def library_of(thing: type | FunctionType | ModuleType) -> str | None:
    """The file of a well-known or compiled library that defines it, or a built-in module's name. Otherwise None."""
    if isinstance(thing, FunctionType):
        # Not by its `__module__`, which a decorator copies from the function that it wraps.
        names = thing.__globals__
    elif isinstance(thing, ModuleType):
        names = vars(thing)
    else:
        names = getattr(sys.modules.get(thing.__module__), "__dict__", {"__name__": thing.__module__})
    return _library(str(names.get("__name__")), names.get("__file__"))


@cache
def _library(module: str, file: str | None) -> str | None:
    package = module.partition(".")[0]
    if file is not None and Path(file).is_absolute():
        is_known = package in _WELL_KNOWN or package in sys.stdlib_module_names or not file.endswith(".py")
        return file if is_known and is_installed(file) else None
    # Compiled parts of a package have no file of their own.
    if package in sys.builtin_module_names or package.startswith("pybind11"):
        return module
    return module if package != module and package in sys.modules and library_of(sys.modules[package]) else None


def is_installed(file: str) -> bool:
    return any(Path(file).resolve().is_relative_to(each) for each in _library_folders())


@cache
def _library_folders() -> list[Path]:
    folders = [sysconfig.get_path(each) for each in ("stdlib", "platstdlib", "purelib", "platlib")]
    folders += [*site.getsitepackages(), site.getusersitepackages(), str(Path(__file__).parents[1])]
    # On Windows the prefix is listed too, and a project may lie within it.
    return [Path(each).resolve() for each in folders if Path(each) != Path(sys.prefix)]


@cache
def release(library: str, package: str) -> str:
    """Changes when the package is upgraded, or that file of it is edited."""
    # What follows a plus names the build, as for CUDA.
    version = str(getattr(sys.modules.get(package), "__dict__", {}).get("__version__", "")).partition("+")[0]
    has_source = library.endswith(".py") and package not in sys.stdlib_module_names and Path(library).is_file()
    return version + (hashlib.sha256(Path(library).read_bytes()).hexdigest() if has_source else "")
