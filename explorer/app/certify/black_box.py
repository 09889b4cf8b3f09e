"""Defending a black box: every variant's curve, and the pipeline on one image."""

from dataclasses import replace

from explorer.app import catalog
from explorer.app.call import Answer, Call, Part
from explorer.app.page import Section, figure_of
from explorer.app.places import Charts, Place
from explorer.app.scheduler import Lane
from explorer.app.widgets import column, html_pane, muted, row
from explorer.app.workspace import Workspace
from explorer.plots import black_box, cards, certificates
from explorer.plots.figure_files import Captioned
from explorer.smoothing.walkthrough import walk_through

_HOW_TO_READ = (
    "A denoiser in front of a classifier that can only be queried makes it certifiable (Zhang et al., 2022). FO rows "
    "cheat with true gradients. ZO rows estimate them, from random directions (RGE) or each coordinate (CGE), in the "
    "pixels (DS) or in an autoencoder's latent (AE-DS). The MSE denoiser makes no queries at all."
)
_PREFIXES = {"MNIST": "mnist", "CIFAR-10": "cifar10"}


class BlackBoxSection(Section):
    title = "A black box"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.data = self.controls.menu("data", "Recorded on", _PREFIXES.keys(), width=150)
        self.index = self.controls.slider("example", "Image", 0, 0, 19)
        self.querying = self.work(Lane.FOLLOWING, "Querying")
        self.curves, self.agreement = Charts(least=280), Charts()
        self.table, self.tiles, self.commands = Place(min_width=400), Place(), Place()
        self.recovery = catalog.recorded("reconstruction")
        examples = cards.tile_row(black_box.reconstruction_tiles(self.recovery.value, 0), small=True)
        report, dims = black_box.reconstruction_report(self.recovery.value), self.querying.dims
        self.layout = column(
            row(self.data, muted(_HOW_TO_READ)),
            row(self.table, self.curves),
            row(column(self.index, dims(self.tiles), width=410), dims(self.agreement, min_width=420)),
            self.querying.line,
            row(html_pane(report, min_width=400), html_pane(examples, min_width=420, max_width=560)),
            self.commands,
        )

    def draw(self) -> list[Answer]:
        shelf, device, prefix = self.workspace.shelf, self.workspace.state["device"], _PREFIXES[self.data.read()]
        recorded = [catalog.recorded(each) for each in catalog.recorded_names(f"black-box-{prefix}-")]
        self.results = [each.value for each in recorded]
        self.table.draw(black_box.variant_table, self.results)
        self.curves.draw(certificates.certified_curves, self.results, bands=False, height=290)
        self.commands.draw(cards.folded_commands, [each.command for each in (*self.results, self.recovery.value)])
        defended, model = (shelf.model(f"{prefix}-{each}", device) for each in ("zo-denoised", "standard"))
        image = Part(shelf.images(f"{prefix}-sample", model.title, device), self.index.read())
        call = Call(walk_through, defended.called("defended"), model, image).called("walkthrough")
        found = self.querying.task.follow(call)
        self.tiles.draw(black_box.stage_tiles, found)
        self.agreement.draw(black_box.agreement_curves, found and found.traces)
        curves = [replace(each, call=each.call.called("curve")) for each in recorded]
        return [*curves, *self.querying.task.shown(), self.recovery]

    def figures(self) -> list[Captioned]:
        curves = certificates.certified_curves(self.results, legend=True)
        return [Captioned("Certified accuracy in L2", curves), figure_of(self.recovery)]
