"""The sidebar: the model, the images, the device and the attack."""

from typing import Any

import panel as pn

from explorer.app import catalog
from explorer.app.link import Controls, values_of
from explorer.app.model_form import ModelForm
from explorer.app.uploads import IMAGE_SUFFIXES
from explorer.app.widgets import menu, option_buttons, option_menu, option_slider, show_value, upload_button
from explorer.app.workspace import NO_DEFENCE, STEPPED_METHODS, UPLOADED, YOUR_IMAGES, Workspace
from explorer.attacks.settings import AttackSettings
from explorer.core.device import available_devices
from explorer.threats.norms import describe_distance, usual_budget

_OTHER_MODEL = "another model…"
_UNTARGETED = "none"
_TARGET_RULES = {
    "any wrong class": _UNTARGETED,
    "a random class": "random",
    "the least likely class": "least-likely",
}
# The budget slider has the usual budget at this notch, and goes to four times as far.
_USUAL_NOTCH = 8


class Sources(pn.viewable.Viewer):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace, view = workspace, workspace.view
        self._named = list(catalog.SUGGESTED_TIMM)
        own_images = [YOUR_IMAGES] if workspace.own_images is not None else []
        self.model = menu("Model", self._model_options(), value=view.model)
        self.form: ModelForm | None = None
        self._form_place = pn.Column(sizing_mode="stretch_width")
        self.images = menu("Images", [*own_images, *catalog.SHOWN_IMAGES], value=view.images)
        self.upload = upload_button(
            "Upload images",
            description="Pictures, or a zip, .npz or Parquet file; and perhaps a CSV table of labels.",
            accept=",".join(IMAGE_SUFFIXES),
            multiple=True,
            sizing_mode="stretch_width",
            margin=(2, 10, 8, 10),
        )
        self.defence = menu("Defence", [NO_DEFENCE, *view.own_defences], visible=bool(view.own_defences))
        self.defence.param.watch(lambda event: view.param.update(defence=event.new), "value")
        self.device = menu("Device", available_devices(), value=view.device)
        self.model.param.watch(self._model_chosen, "value")
        self.images.param.watch(lambda event: view.param.update(images=event.new), "value")
        self.device.param.watch(lambda event: view.param.update(device=event.new), "value")
        self.upload.param.watch(self._uploaded, "value")
        view.param.watch(self._follow_view, ["model", "images"], onlychanged=False)
        workspace.param.watch(lambda _: self.model.param.update(options=self._model_options()), "own_models")

    def _model_options(self) -> list[str]:
        return [*self.workspace.model_names(), *self._named, _OTHER_MODEL]

    def __panel__(self) -> pn.Column:
        return pn.Column(
            self.model,
            self._form_place,
            self.defence,
            self.images,
            self.upload,
            self.device,
            sizing_mode="stretch_width",
        )

    def controls(self) -> Controls:
        return values_of(
            model=self.model, images=self.images, **{"defence": self.defence} if self.defence.visible else {}
        )

    def offer(self, name: str) -> None:
        if name not in self.model.options:
            self._named.append(name)
            self.model.options = self._model_options()

    def _model_chosen(self, _: Any) -> None:
        if self.model.value == _OTHER_MODEL:
            self.form = self.form or ModelForm(self.workspace)
            self._form_place[:] = [self.form.layout]
            return
        self._form_place.clear()
        if self.model.value != self.workspace.view.model:
            self.workspace.choose_model(self.model.value)

    def _uploaded(self, _: Any) -> None:
        if self.upload.value:
            self.workspace.upload(list(zip(self.upload.filename, self.upload.value, strict=True)))

    def _follow_view(self, *events: Any) -> None:
        view = self.workspace.view
        if any(each.name == "model" for each in events):
            self.offer(view.model)
            self.model.value = view.model
        if view.images == UPLOADED and UPLOADED not in self.images.options:
            self.images.options = [*self.images.options, UPLOADED]
        self.images.value = view.images


class AttackControls(pn.viewable.Viewer):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace, view = workspace, workspace.view
        self.method = option_menu(AttackSettings, "method", "Attack")
        self.method.options |= {name: name for name in view.own_attacks}
        self.norm = option_buttons(AttackSettings, "norm")
        self.norm.param.update(sizing_mode=None, width=84, margin=(7, 10, 7, 0))
        self.eps = option_slider(AttackSettings, "eps", "Budget ε", value=_USUAL_NOTCH, end=4 * _USUAL_NOTCH, step=0.5)
        self.steps = option_slider(AttackSettings, "steps", "Steps", value=view.steps, end=50)
        self.stride = option_slider(
            AttackSettings, "step_size", "Step size", value=view.stride, start=0.025, end=1, step=0.025
        )
        self.target = menu("Target", _TARGET_RULES, margin=(12, 10))
        for widget in (self.method, self.norm, self.eps, self.steps, self.stride, self.target):
            widget.param.watch(self._changed, "value")
        workspace.param.watch(self._subject_changed, "subject")
        self._changed()

    def __panel__(self) -> pn.Column:
        kinds = pn.Row(self.method, self.norm, sizing_mode="stretch_width")
        return pn.Column(kinds, self.eps, self.steps, self.stride, self.target, sizing_mode="stretch_width")

    def controls(self) -> Controls:
        return values_of(
            attack=self.method,
            norm=self.norm,
            budget=self.eps,
            steps=self.steps,
            stride=self.stride,
            target=self.target,
        )

    def offer_target(self, index: int) -> None:
        """For a link, which names a class before the model is loaded."""
        self.target.options = _TARGET_RULES | {str(index): index}

    def _changed(self, *_: Any) -> None:
        norm, subject = self.norm.value, self.workspace.subject
        usual = usual_budget(norm) if subject is None else subject.usual_budget(norm)
        eps = usual * self.eps.value / _USUAL_NOTCH
        self.workspace.view.param.update(
            method=self.method.value,
            norm=norm,
            eps=eps,
            steps=self.steps.value,
            stride=self.stride.value,
            target=None if self.target.value == _UNTARGETED else self.target.value,
        )
        show_value(self.eps, describe_distance(norm, eps) if usual == usual_budget(norm) else f"{eps:.3g}")
        show_value(self.stride, f"{self.stride.value:.3g} ε")
        self.steps.disabled = self.method.value not in STEPPED_METHODS
        self.stride.disabled = self.method.value != "pgd"

    def _subject_changed(self, _: Any) -> None:
        if (subject := self.workspace.subject) is None:
            return
        classes = subject.model.classes
        # ImageNet has two cranes, and a menu's entries must differ.
        repeats = len(set(classes)) < len(classes)
        options = _TARGET_RULES | {
            f"{name} ({index})" if repeats else name: index for index, name in enumerate(classes)
        }
        target = self.workspace.view.target
        chosen = target if target in options.values() else _UNTARGETED
        self.target.param.update(options=options, value=chosen, searchable=len(classes) > 20)
        self._changed()
