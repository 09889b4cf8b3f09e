"""Writes explorer/api.py, with a real signature and docstring for each verb, and the exports in explorer/__init__.pyi.

python scripts/write_api.py

Editors and type checkers read source, and cannot follow a signature that is put together at run time.
"""

import ast
import inspect
import subprocess
import sys
import textwrap
import typing
from pathlib import Path
from pkgutil import resolve_name

from explorer.verbs import COMMON, VERBS, Verb

PACKAGE = Path(__file__).parents[1] / "explorer"
# What is public apart from the verbs and what they return.
EXPORTS = {
    "app.dashboard": ["Dashboard"],
    "causal.by_hand": ["intervene"],
    "core.errors": ["InputError"],
    "core.result": ["Result"],
    "data.image_set": ["ImageSet"],
    "data.load": ["load_images"],
    "models.load": ["bpda", "load_model"],
    "results": ["load_result"],
}
WIDTH = 120
HEADER = '''"""The public verbs. Do not edit: scripts/write_api.py writes this from verbs.py and the settings files."""

# mypy: disable-error-code="empty-body"
from __future__ import annotations

from typing import Any

from explorer.attacks.settings import AttackFunction
from explorer.calls import verb
from explorer.core.storage import PathLike
'''
EXECUTION = {"client": "Any", "checkpoint": "PathLike | None"}


class Parameter(typing.NamedTuple):
    name: str
    annotation: str
    default: str | None
    meaning: str

    def __str__(self) -> str:
        return f"{self.name}: {self.annotation}" + ("" if self.default is None else f" = {self.default}")


def own_parameters(verb: Verb, names: list[ast.arg], defaults: list[ast.expr | None]) -> list[Parameter]:
    defaults = [None] * (len(names) - len(defaults)) + defaults
    return [
        Parameter(each.arg, ast.unparse(each.annotation), default and ast.unparse(default), meaning)
        for each, default in zip(names, defaults, strict=True)
        if each.arg != "settings" and (meaning := (COMMON | verb.arguments)[each.arg].help)
    ]


def options(verb: Verb) -> list[Parameter]:
    """The budget first, and the seed last."""
    found = []
    for name, option in verb.settings.options().items():
        kinds = [option.kind.__name__]
        # Any such number may be written as a fraction: "2/255".
        kinds += ["str"] * (option.kind is float) + ["None"] * (option.default is None)
        kinds += ["AttackFunction"] * option.takes_function
        choices = f" One of: {', '.join(option.choices)}." if option.choices else ""
        found.append(Parameter(name, " | ".join(kinds), repr(option.default), option.help + choices))
    return sorted(found, key=lambda each: (each.name != "eps", each.name == "seed"))


def definition(name: str, verb: Verb) -> tuple[str, list[str]]:
    """The verb's source, and the imports that its annotations need."""
    run = resolve_name(f"explorer.{verb.run}")
    (tree,) = ast.parse(inspect.getsource(run)).body
    positional = own_parameters(verb, tree.args.args, tree.args.defaults)
    keywords = own_parameters(verb, tree.args.kwonlyargs, tree.args.kw_defaults)
    for each in options(verb):
        if each.name not in [other.name for other in keywords]:
            (positional if each.name == "method" else keywords).append(each)
    keywords += [Parameter(each, EXECUTION[each], "None", COMMON[each].help) for each in verb.execution]

    # Lines break between parameters only.
    listed = ", ".join(str(each).replace(" ", "\0") for each in (*positional, *["*"] * bool(keywords), *keywords))
    signature = indented(listed + ",", 4, 4).replace("\0", " ")
    about = "\n\n".join(filter(None, [verb.summary, inspect.getdoc(run)]))
    meanings = "\n".join(indented(f"{each.name}: {each.meaning}", 8, 12) for each in (*positional, *keywords))
    docstring = textwrap.indent(f'"""{about}\n\nArgs:', " " * 4) + f'\n{meanings}\n    """'
    source = f"@verb\ndef {name}(\n{signature}\n) -> {ast.unparse(tree.returns.slice)}:  # fmt: skip\n{docstring}\n"

    module = ast.parse(inspect.getsource(inspect.getmodule(run)))
    annotations = [
        tree.returns,
        *(each.annotation for each in (*tree.args.args, *tree.args.kwonlyargs) if each.arg != "settings"),
    ]
    used = {node.id for each in annotations for node in ast.walk(each) if isinstance(node, ast.Name)}
    homes = {
        alias.name: each.module for each in module.body if isinstance(each, ast.ImportFrom) for alias in each.names
    }
    return source, [f"from {homes.get(each, run.__module__)} import {each}" for each in used & run.__globals__.keys()]


def indented(text: str, first: int, later: int) -> str:
    return textwrap.fill(text, WIDTH, initial_indent=" " * first, subsequent_indent=" " * later, break_on_hyphens=False)


def api_source() -> str:
    sources, imports = zip(*(definition(*each) for each in VERBS.items()), strict=True)
    return HEADER + "\n".join(sorted({line for each in imports for line in each})) + "\n\n\n" + "\n\n".join(sources)


def exports_source() -> str:
    runs = (resolve_name(f"explorer.{verb.run}") for verb in VERBS.values())
    returned = {typing.get_args(typing.get_type_hints(run)["return"])[-1] for run in runs}
    homes = [(each.__module__.removeprefix("explorer."), each.__name__) for each in returned]
    homes += [(module, name) for module, names in (EXPORTS | {"api": VERBS}).items() for name in names]
    lines = "".join(f"from .{module} import {name} as {name}\n" for module, name in sorted(homes))
    return f"# Do not edit: scripts/write_api.py writes this.\n{lines}"


def generated() -> dict[Path, str]:
    """Each file's text, with its imports tidied."""
    found = {PACKAGE / "api.py": api_source(), PACKAGE / "__init__.pyi": exports_source()}
    for path, source in found.items():
        tidy = [sys.executable, "-m", "ruff", "check", "--quiet", "--fix", "--stdin-filename", str(path)]
        found[path] = subprocess.run(tidy, input=source, capture_output=True, encoding="utf-8", check=True).stdout
    return found


if __name__ == "__main__":
    for file, text in generated().items():
        file.write_text(text, encoding="utf-8")
