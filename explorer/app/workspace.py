"""One visitor's choices, and the results that follow from them, shared by all pages."""

from dataclasses import dataclass
from typing import Any

import param

from explorer.app import catalog, uploads
from explorer.app.scheduler import Lane
from explorer.app.script import MODEL, Source, call
from explorer.app.task import Task
from explorer.app.visitor import current_visitor
from explorer.attacks.attack import run_attack
from explorer.attacks.methods import METHODS
from explorer.attacks.result import AttackResult
from explorer.attacks.settings import AttackSettings
from explorer.core.classifier import Classifier, Head, InputSpec
from explorer.core.device import available_devices
from explorer.core.progress import Progress, Run
from explorer.data.image_set import ImageSet
from explorer.data.load import BUNDLED_SETS, load_for_fitting, load_images
from explorer.data.public_sets import PUBLIC_SETS, download
from explorer.models.load import bpda, bundled_models, load_model
from explorer.reversal.fit import run_fit_at_hand
from explorer.reversal.result import ReversalResult
from explorer.reversal.reverse import run_reversal
from explorer.reversal.settings import ReverseSettings
from explorer.run.inputs import open_inputs
from explorer.threats.norms import usual_budget

YOUR_MODEL, YOUR_IMAGES, UPLOADED, NO_DEFENCE = "your model", "your images", "uploaded", "none"
STEPPED_METHODS = ("pgd", "apgd", "fmn", "fab")
_DEFAULT_ATTACK = AttackSettings()


class View(param.Parameterized):
    """Everything the visitor has chosen, as plain values."""

    model = param.String(catalog.DEFAULT_MODEL)
    images = param.String(catalog.DEFAULT_IMAGES)
    device = param.String()
    index = param.Integer(0)
    method = param.String(str(_DEFAULT_ATTACK.method))
    norm = param.String(_DEFAULT_ATTACK.norm)
    eps = param.Number(_DEFAULT_ATTACK.eps)
    steps = param.Integer(_DEFAULT_ATTACK.steps)
    stride = param.Number(0.25, doc="The step size, as a share of eps.")
    target = param.Parameter(None)
    defence = param.String(NO_DEFENCE)
    own_attacks: dict[str, Any] = param.Dict({})  # type: ignore[assignment]
    own_defences: dict[str, Any] = param.Dict({})  # type: ignore[assignment]

    def attack_settings(self) -> AttackSettings:
        view: dict[str, Any] = self.param.values()
        if self.method not in METHODS:
            return AttackSettings(method=self.own_attacks[self.method], name=self.method, norm=self.norm, eps=self.eps)
        return AttackSettings.of(
            method=self.method,
            norm=self.norm,
            eps=self.eps,
            steps=self.steps if self.method in STEPPED_METHODS else None,
            step_size=view["stride"] * view["eps"] if self.method == "pgd" else None,
            # Thousands of queries past the first flip would only keep the visitor waiting.
            stop_early=self.method == "square",
        )


@dataclass(frozen=True, eq=False)
class Subject:
    """A model, with images that fit it."""

    model: Classifier
    images: ImageSet
    head_saw_images: bool = False

    def usual_budget(self, norm: str) -> float:
        return usual_budget(norm, self.images.images.shape[1])

    def reversal_settings(self, norm: str, *, replay: bool = False) -> ReverseSettings:
        return ReverseSettings(norm=norm, eps=self.usual_budget(norm), replay=replay)


class Workspace(param.Parameterized):
    """Loading leads to the attack, and that to the reversal. A result stays until its successor is ready."""

    subject: Subject | None = param.Parameter(None)  # type: ignore[assignment]
    attack: AttackResult | None = param.Parameter(None)  # type: ignore[assignment]
    reversal: ReversalResult | None = param.Parameter(None)  # type: ignore[assignment]

    own_models: dict[str, Classifier] = param.Dict({})  # type: ignore[assignment]
    """This visitor's alone: the one that the dashboard was opened on, and those opened or trained on the page."""

    def __init__(
        self, own_model: Classifier | None, own_images: ImageSet | None, own_attack: AttackResult | None
    ) -> None:
        super().__init__()
        self.visitor = current_visitor()
        self.sources = {
            YOUR_MODEL: call("load_model", Source("your_model")),
            YOUR_IMAGES: call("load_images", Source("your_images")),
        }
        """The Python that opens each of this visitor's own models and images."""
        self.own_images, self._own_attack = own_images, own_attack
        self.own_models = {} if own_model is None else {YOUR_MODEL: own_model}
        self.pinned: AttackResult | None = None
        """A finished attack on the subject's images, shown in place of the sidebar's until a control moves."""
        self.design: dict[str, Any] | None = None
        """The architecture that the Search page showed last."""
        self._uploads: list[uploads.Upload] = []
        self.view = View(device=own_model.device.type if own_model else available_devices()[0])
        if own_model is not None:
            self.view.param.update(model=YOUR_MODEL, images=catalog.images_like(own_model.spec))
        if own_images is not None:
            self.view.images = YOUR_IMAGES
        self.loading = Task(Lane.LOADING, "Loading")
        self.attacking = Task(Lane.QUICK, "Attacking")
        self.reversing = Task(Lane.FOLLOWING, "Reversing")
        self.fitting = Task(Lane.LONG, "Fitting a head")
        self._fitted: dict[str, tuple[Head | None, bool]] = {}
        """Heads fitted on the page, by the hash of their model, and whether they saw the images shown."""
        self.view.param.watch(self._choice_changed, [name for name in View.param if name != "name"])

    @property
    def given_attack(self) -> AttackResult | None:
        """The result that the dashboard was opened on, while its model and images are the ones chosen."""
        chosen = self.view.model, self.view.images, self.view.defence
        return self._own_attack if chosen == (YOUR_MODEL, YOUR_IMAGES, NO_DEFENCE) else None

    def model_names(self) -> list[str]:
        """Those that need no download."""
        return [*self.own_models, *bundled_models()]

    @property
    def head_was_fitted(self) -> bool:
        return self.subject is not None and self.subject.model.weights_hash() in self._fitted

    def model_source(self, name: str) -> Source:
        return self.sources.get(name) or call("load_model", name)

    def images_source(self, name: str) -> Source:
        return self.sources.get(name) or call("load_images", name, model=MODEL, limit=catalog.SHOWN_IMAGES[name])

    def choose_model(self, name: str, spec: InputSpec | None = None) -> None:
        """Switch to a model, and away from bundled images that do not suit it."""
        view, images = self.view, self.view.images
        spec = self.own_models[name].spec if name in self.own_models else spec
        if name == YOUR_MODEL and self.own_images is not None:
            images = YOUR_IMAGES
        elif images in BUNDLED_SETS:
            images = catalog.images_for(name) if spec is None else catalog.images_like(spec)
        view.param.update(model=name, images=images, target=view.target if isinstance(view.target, str) else None)

    def add_model(self, kind: str, description: str, model: Classifier, source: Source) -> Classifier:
        model = model.but(name=f"{kind} {len(self.own_models.keys() - {YOUR_MODEL}) + 1}: {description}")
        self.sources[model.name] = source
        self.own_models = {**self.own_models, model.name: model}
        return model

    def open_model(self, name: str, device: str | None = None) -> Classifier:
        device = device or self.view.device
        if name not in self.own_models:
            catalog.check_name(name, is_local=self.visitor.is_local)
        model = self.own_models[name] if name in self.own_models else catalog.open_model(name, device)
        return model if model.device.type == device else load_model(model, device=device)

    def images_to_suit(self, model: Classifier) -> str:
        """The sidebar's images if they are the visitor's own, and otherwise the bundled set for this model."""
        return catalog.images_like(model.spec) if self.view.images in BUNDLED_SETS else self.view.images

    def wait(self) -> None:
        """Block until the results match the view."""
        for task in (self.fitting, self.loading, self.attacking, self.reversing):
            task.wait()

    def pin(self, attack: AttackResult, index: int) -> None:
        self.pinned = attack
        if self.view.index == index:
            self._start_attack()
        self.view.index = index

    def fit_head(self) -> None:
        if (subject := self.subject) is None:
            return
        has_training_split = self.view.images == "mnist-sample"

        def fit() -> Run[Classifier]:
            images = load_for_fitting("mnist-sample", subject.model) if has_training_split else subject.images
            return (yield from run_fit_at_hand(subject.model, images.images))

        def fitted(model: Classifier) -> None:
            self._fitted[model.weights_hash()] = model.head, not has_training_split
            self.load()

        self.fitting.start(fit(), fitted)

    def upload(self, files: list[uploads.Upload]) -> None:
        self._uploads, self.sources[UPLOADED] = files, uploads.images_source(files)
        if self.view.images == UPLOADED:
            self.load()
        else:
            self.view.images = UPLOADED

    def _choice_changed(self, *events: Any) -> None:
        if any(event.name in ("model", "images", "device", "defence") for event in events):
            self.load()
            return
        if any(event.name != "index" for event in events):
            self.pinned = None
        self._start_attack()

    def load(self) -> None:
        self.attacking.stop()
        self.reversing.stop()
        self.fitting.stop()
        self.pinned = None
        self.param.update(subject=None, attack=None, reversal=None)
        chosen = self.view.model, self.view.images, self.view.device
        is_at_hand = self.view.model in self.model_names() and self.view.images not in PUBLIC_SETS
        self.loading.lane = Lane.LOADING if is_at_hand else Lane.DOWNLOADING
        self.loading.start(self._open(*chosen), self._loaded)

    def _open(self, model_name: str, images_name: str, device: str) -> Run[Subject]:
        yield Progress(0, 1)
        if images_name in PUBLIC_SETS:
            yield from download(images_name)
        model = self.open_model(model_name, device)
        head, saw_images = self._fitted.get(model.weights_hash(), (model.head, False))
        model = model if head is model.head else model.but(head=head)
        if (purifier := self.view.own_defences.get(self.view.defence)) is not None:
            model = bpda(model, purifier).but(name=f"{model.name} behind {self.view.defence}")
        # Builds the fast path here, so that it does not hold up the sliders' lane.
        return Subject(model, open_inputs(model, self.open_images(images_name, model)).images, saw_images)

    def open_images(self, name: str, model: Classifier) -> ImageSet:
        if name == UPLOADED:
            size = (224, 224) if self.own_images is None else self.own_images.images.shape[2:]
            return uploads.open_images(self._uploads, model, size)
        if name == YOUR_IMAGES and self.own_images is not None:
            is_their_model = YOUR_MODEL in self.own_models and self.own_models[YOUR_MODEL].network in model.modules()
            return load_images(self.own_images, model=None if is_their_model else model)
        return catalog.open_images(name, model)

    def _loaded(self, subject: Subject) -> None:
        if self.view.index >= len(subject.images):
            self.view.index = 0
        self.subject = subject
        if mapping := subject.images.describe_mapping():
            self.loading.show_note(mapping[0], [])
        self.pinned = self.given_attack
        self._start_attack()

    def _start_attack(self) -> None:
        if self.subject is None:
            return
        self.reversing.stop()
        view, subject = self.view, self.subject
        if self.pinned is not None and view.index < len(self.pinned):
            self.attacking.stop()
            self._attacked(self.pinned[view.index])
            return
        run = run_attack(subject.model, subject.images[view.index], view.attack_settings(), target=view.target)
        self.attacking.start(run, self._attacked, on_failure=lambda: self.param.update(attack=None, reversal=None))

    def _attacked(self, attack: AttackResult) -> None:
        assert self.subject is not None
        self.param.update(attack=attack, reversal=None)
        if self.subject.model.head is not None:
            settings = self.subject.reversal_settings(attack.settings["norm"], replay=True)
            run = run_reversal(self.subject.model, attack, settings)
            self.reversing.start(run, lambda reversal: self.param.update(reversal=reversal))
