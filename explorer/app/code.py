"""The lines of Python that repeat what a workspace shows."""

from typing import Any

from explorer.app.script import MODEL, Source, call, options_of
from explorer.app.workspace import Workspace
from explorer.attacks.result import AttackResult, EvaluationResult
from explorer.attacks.settings import AttackSettings
from explorer.reversal.settings import ReverseSettings

ADVERSARIAL = Source("adv")


def first_images(count: int) -> Source:
    return Source(f"images[:{count}]")


def subject_lines(workspace: Workspace, *, with_head: bool = False) -> list[str]:
    lines = [
        f"model = {workspace.model_source(workspace.view.model)}",
        f"images = {workspace.images_source(workspace.view.images)}",
    ]
    if with_head and workspace.head_was_fitted:
        lines.append("model = ex.fit_reverser(model, images)  # the page's quick fit gives a slightly different head")
    return lines


def whole_set_source(workspace: Workspace, result: AttackResult) -> str:
    if result is workspace.given_attack or not isinstance(result, EvaluationResult):
        return "result  # the one that the dashboard was opened on"
    return call("evaluate", MODEL, first_images(len(result)), eps=result.budgets, norm=result.settings["norm"])


def attack_source(workspace: Workspace, images: Source) -> Source:
    view = workspace.view
    return call("attack", MODEL, images, **options_of(AttackSettings, view.attack_settings()), target=view.target)


def attack_lines(workspace: Workspace, *, with_head: bool = False) -> list[str]:
    """They leave the selected image's attack in `adv`."""
    lines, index, pinned = subject_lines(workspace, with_head=with_head), workspace.view.index, workspace.pinned
    if pinned is not None and index < len(pinned):
        return [*lines, f"whole = {whole_set_source(workspace, pinned)}", f"adv = whole[{index}]"]
    return [*lines, f"adv = {attack_source(workspace, Source(f'images[{index}]'))}"]


def reversal_source(settings: ReverseSettings | dict[str, Any]) -> Source:
    return call("reverse", MODEL, ADVERSARIAL, **options_of(ReverseSettings, settings))


def reversal_lines(workspace: Workspace) -> list[str]:
    """As `attack_lines`, with its reversal in `back` if there is one."""
    lines, reversal = attack_lines(workspace, with_head=True), workspace.reversal
    if reversal is None:
        return lines
    return [*lines, f"back = {reversal_source(reversal.settings)}"]
