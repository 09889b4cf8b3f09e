"""Effect maps for a page: first from one gradient, and then exact."""

from collections.abc import Callable
from typing import Any

from explorer.app.scheduler import Lane
from explorer.app.task import Task
from explorer.causal.effects import run_effects, run_refinement
from explorer.causal.result import EffectResult
from explorer.causal.settings import EffectSettings
from explorer.core.classifier import Classifier


class Mapping:
    PREVIEW = "Preview: dotted patches are first-order estimates. The strongest are being measured first."

    def __init__(self, show: Callable[[EffectResult | None], None]) -> None:
        self.task, self._show = Task(Lane.FOLLOWING, "Removing patches"), show

    def start(self, model: Classifier, images: Any, explain: str = "predicted", **options: Any) -> None:
        def refine(preview: EffectResult) -> None:
            self._show(preview)
            self.task.start(run_refinement(model, preview), self._show, on_partial=self._show)

        previewing = run_effects(model, images, EffectSettings(exact=False, **options), explain=explain)
        self.task.start(previewing, refine, on_failure=lambda: self._show(None))
