"""A section about the selected image and its attack."""

from explorer.app.page import Section
from explorer.app.strip import Strip
from explorer.app.widgets import button, muted, row
from explorer.app.workspace import ATTACK_CONTROLS, Workspace
from explorer.attacks.result import AttackResult

_PINNED = "This image's attack comes from a finished run, not from the sidebar's controls."


class ImageSection(Section):
    sidebar = ATTACK_CONTROLS

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.strip, self.attacking = Strip(workspace), self.status(workspace.attacking)
        self._evaluating = self.status(workspace.evaluating)
        afresh = button("Attack afresh", lambda: workspace.choose({"failure": False}), outlined=True)
        self._pinned = row(muted(_PINNED, align="center"), afresh)
        self.attack_lines = [self._evaluating.line, self.attacking.line, self._pinned]
        """They say how the attack stands, and where it comes from."""

    def follow_attack(self) -> AttackResult | None:
        self.strip.follow()
        attack = self.workspace.follow_attack()
        self._pinned.visible = self.workspace.is_pinned
        return attack

    def refresh(self) -> None:
        super().refresh()
        self._evaluating.line.visible &= self.workspace.is_pinned

    def unlinkable(self) -> list[str]:
        return ["a fitted head"] * (self.workspace.model in self.workspace.heads)
