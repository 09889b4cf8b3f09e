"""Where a command's result goes: to the files that were asked for or, after Ctrl-C, beside them."""

import json
import os
from pathlib import Path
from typing import Any

from explorer.core.errors import InputError
from explorer.core.options import figure_format
from explorer.data.suffixes import LABEL_SUFFIXES
from explorer.outputs import (
    beside,
    check_distinct,
    check_not_read,
    check_replaceable,
    check_writable,
    paths_named,
    real_path,
)
from explorer.verbs import Verb

_WRITERS = {
    "output": "save",
    "log": "write_log",
    "write_architecture": "write_architecture",
    "html": "save_html",
    "figure": "save_figure",
}
_EXPORTED = ("png", "arrays.npz", "table.csv")


class Delivery:
    """Takes the outputs out of `given`, and refuses bad ones at once."""

    def __init__(self, verb: Verb, given: dict[str, Any]) -> None:
        self.verb = verb
        self.paths: dict[str, str] = {each: given.pop(each) for each in _WRITERS if each in given}
        first = next(iter(self.paths.values()), None)
        keeps_work = first is not None and "checkpoint" in verb.execution and "checkpoint" not in given
        self.unfinished = f"{first}.unfinished" if keeps_work else None
        """The checkpoint of a command that was given none."""
        self.checkpoint: str | None = given.get("checkpoint", self.unfinished)
        # Any argument that is no setting may name a file, so a new verb's inputs are safe without being listed.
        self.inputs = [
            (name, word, path)
            for name, value in given.items()
            if name not in verb.settings.options() and name not in ("folder", "checkpoint")
            for word in (value if isinstance(value, list) else [value])
            for path in paths_named(word)
        ]
        self._check(given.get("folder"))

    def _check(self, export_folder: str | None) -> None:
        if "figure" in self.paths:
            figure_format(self.paths["figure"])
        files = {"--" + kind.replace("_", "-"): path for kind, path in self.paths.items()}
        for label, path in files.items():
            check_writable(label, path)
        others: dict[str, str] = {}
        if (checkpoint := self.checkpoint) is not None:
            is_folder = real_path(checkpoint).is_dir() or checkpoint.endswith(("/", os.sep))
            others |= {} if is_folder else {"the unfinished work": checkpoint}
            check_writable("a checkpoint", checkpoint, folder=is_folder)
            check_not_read("The checkpoint", checkpoint, self._read(folders=False))
        if export_folder is not None:
            others |= {f"the export's {each}": str(Path(export_folder, each)) for each in _EXPORTED}
        check_distinct(files | others)
        keeps_the_model = self.verb.adds_to_model and all(name != "weights" for name, _, _ in self.inputs)
        for label, path in files.items():
            is_output = label == "--output"
            check_not_read(label, path, self._read(but="model" if is_output and keeps_the_model else None))
            check_replaceable(label, path, self.verb.makes if is_output else None)
        if "figure" in self.paths:
            from explorer.plots.figure_files import check_browser

            check_browser()

    def _read(self, but: str | None = None, *, folders: bool = True) -> list[tuple[str, Path]]:
        found = [(word, path) for name, word, path in self.inputs if name != but or path.is_dir()]
        # A table of labels that stands for the images brings in the pictures beside it.
        tables = [(word, path.parent) for name, word, path in self.inputs if self._lists_pictures(name, path)]
        return [(word, path) for word, path in found + tables if folders or not path.is_dir()]

    def _lists_pictures(self, name: str, path: Path) -> bool:
        is_table = path.suffix.lower() in LABEL_SUFFIXES
        return is_table and name not in ("labels", "metadata", "result") and not self.verb.reads_tables

    def write(self, result: Any, *, is_part: bool = False) -> None:
        """A part replaces nothing."""
        saved, failures = [], []
        for kind, path in self.paths.items():
            # One file that fails must not cost the others.
            try:
                saved.append(self._write_part(result, kind, path) if is_part else self._write(result, kind, path))
            except InputError as error:
                failures.append(str(error))
        # Only now: in a pipeline, Ctrl-C has also ended the program that reads this.
        print(result, *(f"Saved {'the finished part as ' * is_part}{each}" for each in saved), sep="\n")
        if failures:
            raise InputError(" ".join(failures))

    def _write(self, result: Any, kind: str, path: str | Path) -> Path:
        return getattr(result, _WRITERS[kind])(path)

    def _write_part(self, result: Any, kind: str, path: str) -> Path:
        from explorer.core.result import PART
        from explorer.core.storage import write_atomically

        if kind == "log":
            # A log has no room for a mark, and would pass for a whole run over fewer images.
            kind, path = "output", f"{path}.safetensors"
        free = beside(path, self.paths.values())
        if kind == "write_architecture":
            return write_atomically(free, json.dumps({"warning": PART, **result.design}, indent=2).encode())
        return self._write(result, kind, free)

    def can_resume(self) -> bool:
        return self.checkpoint is not None and real_path(self.checkpoint).exists()

    def forget_unfinished(self) -> None:
        from explorer.run.checkpoint import delete_checkpoint

        if self.unfinished is not None:
            delete_checkpoint(self.unfinished)
