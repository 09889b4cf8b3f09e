"""Calls as Python source, for "Copy as Python". Names from users enter it only as literals."""

import inspect
from collections import Counter
from collections.abc import Iterable
from typing import Any

from explorer.app.call import Answer, Call, Expression, Given, Part, Upload
from explorer.core.progress import outcome


def script(answers: Iterable[Answer]) -> str:
    writer = _Writer()
    for answer in answers:
        written = writer.write(answer.call)
        writer.lines += [] if answer.call.variable else [written]
        if answer.mark:
            writer.lines.append(
                f"# On the page, {written if answer.call.variable else 'this'} is marked: {answer.mark}."
            )
    imports = [f"from {module} import {name}" for module, name in sorted(writer.imports)]
    return "\n".join(["import explorer as ex", *imports, "", *writer.lines]) + "\n"


def source(expression: Expression) -> str:
    """For one whose inputs have no lines of their own."""
    return _Writer().write(expression)


class _Writer:
    """An expression with a variable gets a line of its own, once, before the first line that needs it."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.imports: set[tuple[str, str]] = set()
        self._variables: dict[Expression, str] = {}
        self._uses = Counter[str]()
        self._files: dict[str, dict[str, str]] = {}

    def write(self, value: Any) -> str:
        match value:
            case Expression():
                return self._variables.get(value) or self._define(value)
            case Upload():
                return repr(self._file_name(value))
            case list():
                return f"[{', '.join(map(self.write, value))}]"
            case dict():
                return "{" + ", ".join(f"{name!r}: {self.write(each)}" for name, each in value.items()) + "}"
            case float() if len(repr(value)) > 8 and float(levels := f"{255 * value:.4g}") / 255 == value:
                return f"{levels} / 255"
        if callable(value):
            name: str = value.__qualname__ if inspect.isfunction(value) else value.__name__
            self.imports.add((value.__module__, name.partition(".")[0]))
            return name
        return repr(value)

    def _file_name(self, file: Upload) -> str:
        """Two files of one name cannot lie in one folder, so a later one is looked for in a folder of its own."""
        by_content = self._files.setdefault(file.name, {})
        if file.digest not in by_content:
            path = f"upload-{len(by_content) + 1}/{file.name}" if by_content else file.name
            self.lines += [f"# Put the other upload called {file.name!r} at {path!r}."] * bool(by_content)
            by_content[file.digest] = path
        return by_content[file.digest]

    def _define(self, expression: Expression) -> str:
        text = self._spell(expression)
        if not (name := expression.variable):
            return text
        self._uses[name] += 1
        name = self._variables[expression] = name if self._uses[name] == 1 else f"{name}_{self._uses[name]}"
        self.lines.append(f"{name} = {text}")
        return name

    def _spell(self, expression: Expression) -> str:
        match expression:
            case Given(source=text):
                return text
            case Part(whole=whole, which=str(name)):
                return f"{self.write(whole)}.{name}"
            case Part(whole=whole, which=slice() as rows):
                return f"{self.write(whole)}[{rows.start or ''}:{rows.stop}{f':{rows.step}' if rows.step else ''}]"
            case Part(whole=whole, which=row):
                return f"{self.write(whole)}[{row}]"
            case Call(function=function, arguments=arguments, options=options):
                given = [*map(self.write, arguments), *(f"{name}={self.write(each)}" for name, each in options.items())]
                text = f"{f'ex.{function}' if isinstance(function, str) else self.write(function)}({', '.join(given)})"
                return f"{self.write(outcome)}({text})" if inspect.isgeneratorfunction(function) else text
        raise TypeError(type(expression))
