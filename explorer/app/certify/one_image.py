"""One image's votes and its bound closing in, and its certificate beside an attack."""

import numpy as np

from explorer.app.call import Answer, Call
from explorer.app.certify.controls import SmoothingControls
from explorer.app.page import Section, figure_of
from explorer.app.places import Charts, Place
from explorer.app.scheduler import Lane
from explorer.app.strip import Strip
from explorer.app.widgets import column, row
from explorer.app.workspace import Workspace
from explorer.plots import certificates
from explorer.plots.figure_files import Captioned
from explorer.run.inputs import open_inputs
from explorer.smoothing.bracket import attack_certified
from explorer.smoothing.settings import CertifySettings

_BRACKETED_IMAGES = 20


class OneImageSection(Section):
    title = "One image"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.strip, self.smoothing = Strip(workspace), SmoothingControls(self, draws=2000)
        self.voting, self.attacking = self.work(Lane.FOLLOWING, "Voting"), self.work(Lane.FOLLOWING, "Attacking")
        self.bracketing = self.work(Lane.LONG, "Certifying and attacking")
        self.bound, self.about, self.brackets = Charts(live=True), Place(width=250), Charts()
        self.layout = column(
            self.strip,
            row(*self.smoothing.parts, self.bracketing.starter(f"Bracket the first {_BRACKETED_IMAGES}")),
            self.voting.dims(row(self.bound, self.about)),
            self.voting.line,
            self.attacking.line,
            self.bracketing.line,
            self.bracketing.dims(self.brackets),
        )

    def draw(self) -> list[Answer]:
        workspace, smoothing = self.workspace, self.smoothing
        self.strip.follow()
        smoothing.read()
        # With radii this close together, sampling goes on for as long as the bound can still rise.
        radii = Call(np.linspace, 0, round(5 * smoothing.sigma.value, 9), 251)
        call = smoothing.call("certify", workspace.image(), decide_at=radii)
        votes = self.voting.task.follow(call and call.called("votes"), None if call else workspace.loading)
        if call is not None:
            settings = Call(CertifySettings, sigma=smoothing.sigma.value, n=smoothing.draws.value)
            call = Call(attack_certified, Call(open_inputs, *call.arguments), call.called("votes"), settings)
        attacked = self.attacking.task.follow(call and call.called("attacked"), self.voting.task)
        self.bound.draw(certificates.closing_bound, votes)
        is_beside = self.attacking.task.is_stale == self.voting.task.is_stale
        self.about.draw(certificates.one_certificate, votes, attacked if is_beside else None)
        call = smoothing.call("bracket", workspace.first(_BRACKETED_IMAGES))
        self.bracketing.task.offer(call and call.called("brackets"))
        self.brackets.draw(certificates.brackets, self.bracketing.task.value)
        return [answer for each in self.statuses for answer in each.task.shown()]

    def unlinkable(self) -> list[str]:
        return ["the live brackets"] * (self.bracketing.task.answer is not None)

    def figures(self) -> list[Captioned]:
        votes = [each for each in self.voting.task.shown() if each.value is not None]
        bounds = [figure_of(each, each.value.description, certificates.closing_bound(each.value)) for each in votes]
        return [*bounds, *map(figure_of, self.bracketing.task.shown())]
