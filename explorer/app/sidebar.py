"""The sidebar: the model, the images, the device and the attack. It settles the choices that all pages share."""

from collections.abc import Collection
from functools import partial

from explorer.app import budgets, catalog
from explorer.app.call import Upload
from explorer.app.controls import Controls
from explorer.app.model_form import ModelForm
from explorer.app.shelf import UPLOADED, YOUR_IMAGES, YOUR_MODEL
from explorer.app.state import between, one_of
from explorer.app.uploads import IMAGE_SUFFIXES
from explorer.app.widgets import by_name, choices, column, row, upload_button
from explorer.app.workspace import ATTACK_CONTROLS, FIRST_COUNT, NONE, STEPPED_METHODS, Workspace
from explorer.attacks.methods import METHODS
from explorer.attacks.settings import AttackSettings
from explorer.threats.norms import NORMS, describe_distance

OTHER_MODEL = "another model…"
COUNTS = {"the first 20": FIRST_COUNT, "the first 100": 100, "all": 10**9}
_UPLOADS = "Pictures, or a zip, NumPy or Parquet file; and perhaps a table of labels, as CSV or Excel."
_TARGET_RULES = {"any wrong class": NONE, "a random class": "random", "the least likely class": "least-likely"}


class Sources:
    def __init__(self, workspace: Workspace, controls: Controls) -> None:
        self.workspace, shelf, own = workspace, workspace.shelf, workspace.shelf.own
        self.model = controls.menu("model", "Model", self._models(), YOUR_MODEL if own.model else catalog.DEFAULT_MODEL)
        self.defence = controls.menu("defence", "Defence", [NONE, *own.defences])
        images = catalog.DEFAULT_IMAGES if own.images is None else YOUR_IMAGES
        self.images = controls.menu("images", "Images", shelf.image_names(), images)
        self.device = controls.menu("device", "Device", shelf.devices, own.model and own.model.device.type)
        self.form: ModelForm | None = None
        self._form_place = column()
        look = {"accept": ",".join(IMAGE_SUFFIXES), "sizing_mode": "stretch_width", "margin": (2, 10, 8, 10)}
        upload = upload_button("Upload images", self.upload, description=_UPLOADS, multiple=True, **look)
        defences = [self.defence] if own.defences else []
        self.layout = column(self.model, self._form_place, *defences, self.images, upload, self.device)

    def _models(self) -> list[str]:
        return [*self.workspace.shelf.model_names(), *self.workspace.shelf.library_models, OTHER_MODEL]

    def upload(self, files: list[Upload]) -> None:
        self.workspace.shelf.add_images(files)
        self.images.choose(UPLOADED)
        self.workspace.loading.reset()
        self.workspace.redraw()

    def draw(self) -> None:
        state, shelf, before = self.workspace.state, self.workspace.shelf, self.model.value
        # That entry only opens the form. The menu goes on naming the model whose results are on screen.
        if self.model.read(self._models()) == OTHER_MODEL:
            self.model.choose(before)
            state.choose("form", True)
        elif self.model.value != before:
            state.forget("form")
        model = self.model.read()
        is_own = model == YOUR_MODEL and shelf.own.images is not None and self.images.value != UPLOADED
        suited = YOUR_IMAGES if is_own else shelf.images_to_suit(model, self.images.value)
        self.images.read(shelf.image_names(), suited, basis=model)
        self.defence.read()
        self.device.read()
        if state.settle("form", one_of([False, True]), False) != (self.form is not None):
            self.form = ModelForm(self.workspace) if self.form is None else None
            self._form_place[:] = [] if self.form is None else [self.form.layout]
        if self.form is not None:
            self.form.refresh()


class AttackControls:
    def __init__(self, workspace: Workspace, controls: Controls) -> None:
        self.workspace, usual = workspace, budgets.USUAL_NOTCH
        own = {name: name for name in workspace.shelf.own.attacks}
        self.attack = controls.menu("attack", "Attack", choices(AttackSettings, "method") | own, "pgd")
        self.norm = controls.buttons("norm", {each.label: name for name, each in NORMS.items()}, 42 * len(NORMS))
        slider = partial(controls.option, AttackSettings)
        self.budget = slider("eps", "budget", "Budget ε", default=usual, end=4 * usual, step=0.5)
        self.steps = slider("steps", "steps", "Steps", default=20, end=50)
        self.stride = slider("step_size", "stride", "Step size", default=0.25, start=0.025, end=1, step=0.025)
        self.target = controls.menu("target", "Target", _TARGET_RULES)
        self.attack.widget.min_width = 100
        self.layout = column(row(self.attack, self.norm), self.budget, self.steps, self.stride, self.target)
        workspace.state.values = {"image": 0, "failure": False} | workspace.state.values

    def draw(self, heeded: Collection[str]) -> None:
        workspace, state = self.workspace, self.workspace.state
        method, norm = self.attack.read(), self.norm.read()
        for each in (self.budget, self.steps, self.stride):
            each.read()
        self.budget.describe(describe_distance(norm, workspace.eps))
        self.stride.describe(f"{self.stride.value:.3g} ε")
        self.steps.widget.disabled = method not in STEPPED_METHODS
        self.stride.widget.disabled = method not in METHODS or not METHODS[method].takes_step_size
        self.target.widget.disabled = method in workspace.shelf.own.attacks
        for name in ATTACK_CONTROLS:
            getattr(self, name).widget.visible = name in heeded
        state.settle("count", one_of(COUNTS.values()), FIRST_COUNT)
        if (subject := workspace.subject) is None:
            return
        classes = subject.model.classes
        self.target.read(_TARGET_RULES | by_name(classes, _TARGET_RULES), basis=classes)
        self.target.widget.searchable = len(classes) > 20
        state.settle("image", between(0, len(subject.images) - 1, int), 0)
        is_untouched = all(state[name] == getattr(self, name).default for name in ATTACK_CONTROLS)
        basis = [workspace.loading.wanted, *(state[name] for name in ATTACK_CONTROLS)]
        state.settle("failure", one_of([False, True]), is_untouched and workspace.given_result is not None, basis)
