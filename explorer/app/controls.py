"""Widgets that show a key of the state, and write to it. They hold nothing of their own."""

import itertools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import panel_material_ui as pmui

from explorer.app.state import Allowed, State, between, one_of, some_of
from explorer.core.options import Settings

Options = Mapping[str, Any] | Iterable[str]
_FORMATS = itertools.count()
_FIELD = {"size": "small", "margin": (7, 10), "align": "center"}


class Control:
    def __init__(self, controls: "Controls", name: str, widget: Any, default: Any, parameter: str = "value") -> None:
        self.key = name if "." in name else controls.prefix + name
        self.widget, self.default, self._parameter = widget, default, parameter
        self._state, self._controls = controls.state, controls
        self._state.values.setdefault(self.key, default)
        controls.keys.append(self.key)
        widget.param.watch(self._moved, parameter)

    @property
    def value(self) -> Any:
        return self._state[self.key]

    def choose(self, value: Any) -> None:
        self._state.choose(self.key, value)

    def settle(self, allowed: Allowed, default: Any = None, basis: object = None, **look: Any) -> Any:
        """Bring the widget in line with the state, and return the value. `basis` is as for `State.settle`."""
        value = self._state.settle(self.key, allowed, self.default if default is None else default, basis)
        shown = look | {self._parameter: self._to_widget(value)}
        self.widget.param.update({name: each for name, each in shown.items() if getattr(self.widget, name) != each})
        return value

    def _to_widget(self, value: Any) -> Any:
        return value

    def _from_widget(self, shown: Any) -> Any:
        return shown

    def _moved(self, event: Any) -> None:
        if not self._state.is_being_drawn:
            self.choose(self._from_widget(event.new))
            self._controls.redraw()


class Menu(Control):
    """The widget is given only labels: it would keep showing an old label for a value that stays the same."""

    def __init__(self, controls: "Controls", name: str, widget: Any, options: Options, default: Any) -> None:
        self.options = _labelled(options)
        default = next(iter(self.options.values())) if default is None else default
        widget.param.update(options=list(self.options), value=self._to_widget(default))
        super().__init__(controls, name, widget, default)

    def read(self, options: Options | None = None, default: Any = None, basis: object = None) -> Any:
        self.options = self.options if options is None else _labelled(options)
        allowed = (some_of if isinstance(self.default, list) else one_of)(self.options.values())
        return self.settle(allowed, default, basis, options=list(self.options))

    def _to_widget(self, value: Any) -> Any:
        labels = {each: label for label, each in self.options.items()}
        return [labels[each] for each in value] if isinstance(value, list) else labels[value]

    def _from_widget(self, shown: Any) -> Any:
        return [self.options.get(each) for each in shown] if isinstance(shown, list) else self.options.get(shown)


class Slider(Control):
    def read(self, default: Any = None, basis: object = None, end: int | None = None) -> Any:
        widget, end = self.widget, self.widget.end if end is None else end
        allowed = between(widget.start, end, int if isinstance(widget, pmui.IntSlider) else float)
        return self.settle(allowed, default, basis, end=end if end > widget.start else widget.start + 1)

    def describe(self, text: str) -> None:
        # The browser redraws the label only when the format changes, and takes the text that it has by then.
        if self.widget.value_label != text:
            self.widget.value_label = text
            self.widget.format = str(next(_FORMATS))


class Field(Control):
    def read(self, default: str | None = None, basis: object = None) -> str:
        return self.settle(lambda text: str(text)[:100_000], default, basis).strip()

    def number(self, default: str | None = None, basis: object = None) -> float | str | None:
        """It takes 8/255. None if it is empty; the text if it is no number, for the library to refuse."""
        text = self.read(default, basis)
        above, slash, below = text.partition("/")
        try:
            number = float(above) / (float(below) if slash else 1)
            return int(number) if number == int(number) else number
        except (ValueError, ArithmeticError):
            return text or None


class Controls:
    """Makes the controls of one section, or with no prefix those that all share."""

    def __init__(self, state: State, prefix: str, redraw: Callable[[], None]) -> None:
        self.state, self.prefix, self.redraw = state, prefix, redraw
        self.keys: list[str] = []

    def shared(self) -> "Controls":
        return Controls(self.state, "", self.redraw)

    def menu(self, name: str, label: str, options: Options, default: Any = None, width: int | None = None) -> Menu:
        return Menu(self, name, pmui.Select(label=label, **_FIELD, **_sized(width, 130)), options, default)

    def several(self, name: str, label: str, options: Options, default: list[str]) -> Menu:
        widget = pmui.MultiChoice(label=label, margin=(7, 10), align="center", **_sized(None, 200))
        return Menu(self, name, widget, options, default)

    def buttons(self, name: str, options: Options, width: int, default: Any = None) -> Menu:
        return Menu(self, name, pmui.RadioButtonGroup(size="small", width=width, align="center"), options, default)

    def slider(self, name: str, label: str, default: float, start: float, end: float, **look: Any) -> Slider:
        """It holds whole numbers, unless it is given a `step`."""
        look = {"size": "small", "tooltips": False, "margin": (2, 14), **_sized(None, 130), **look}
        kind = pmui.FloatSlider if "step" in look else pmui.IntSlider
        return Slider(self, name, kind(label=label, value=default, start=start, end=end, **look), default)

    def option(self, settings: type[Settings], option: str, name: str, label: str, **overrides: Any) -> Slider:
        """A slider with the option's default, bounds and help. An option with no upper bound needs `end`."""
        each = settings.options()[option]
        declared = {"default": each.default, "start": each.low, "end": each.high, "description": each.help}
        return self.slider(name, label, **declared | overrides)

    def field(self, name: str, label: str, default: str = "", width: int | None = None, **look: Any) -> Field:
        widget = pmui.TextInput(label=label, **_FIELD, **_sized(width, 95), **look)
        # Panel would hold the text back for a moment, in which a click on the button beside it can arrive.
        widget._debounce = 0  # type: ignore[misc]
        return Field(self, name, widget, default, "value_input")


def _labelled(options: Options) -> dict[str, Any]:
    return dict(options) if isinstance(options, Mapping) else {each: each for each in options}


def _sized(width: int | None, least: int) -> dict[str, Any]:
    return {"width": width} if width else {"sizing_mode": "stretch_width", "min_width": least}
