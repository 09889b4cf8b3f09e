"""A seeded random walk over the dashboard, in Chromium.

At each rest, the text and the charts that the browser holds must equal those of a fresh page opened from its link,
and the copied Python must give the numbers on screen. For a long one:

python -m tests.walk SEED RESTS [ADDRESS]
"""

import difflib
import random
import re
import sys
from contextlib import nullcontext, suppress
from functools import cache
from pathlib import Path

from playwright.sync_api import TimeoutError as BrowserTimeout

from explorer.attacks.result import AttackResult, EvaluationResult
from explorer.causal.compare_effects import EffectComparison
from explorer.causal.detector_comparison import ATTACKS, DetectorComparison
from explorer.causal.result import EffectResult
from explorer.core.assets import ASSETS
from explorer.nas.result import SearchResult
from explorer.reversal.comparison import ReversalComparison
from explorer.reversal.result import ReversalResult
from explorer.smoothing.bracket import BracketResult
from explorer.smoothing.result import CertificationResult
from explorer.training.comparison import DefenceComparison
from tests.browser import browsing, click, copied_python, new_page, rest, serving

SNAPSHOT = Path(__file__).with_name("snapshot.js").read_text(encoding="utf-8")
TABS = ["Attack", "Failures", "Reverse", "Causes", "Certify", "Search", "Defend"]
STARTERS = re.compile(r"^(Run live|Certify the|Bracket the|Search on|Compare$|Sweep live|Start training|Fit |Find a)")
# Downloads, and what takes minutes on two cores.
AVOIDED = re.compile(
    r"^(timm/.*|cifar10|cifar100|mnist|svhn|stl10|all|the first 100|100,000|10,000|Carlini-Wagner|Square)$"
)
PHOTOS = sorted((ASSETS / "images" / "photos").glob("*.*g"))
LOST = "A link cannot bring back these"


def held(page):
    """Lines for all the text, pictures and charts that the browser holds, once it is at rest."""
    page.mouse.move(0, 0)
    rest(page, 300)
    # The browser may still be drawing what it has received.
    before, now = None, page.evaluate(SNAPSHOT)
    while now != before:
        page.wait_for_timeout(500)
        before, now = now, page.evaluate(SNAPSHOT)
    return [each for each in now if not each.startswith(LOST)]


def assert_same(ours, theirs, what):
    changes = [each[:300] for each in difflib.unified_diff(ours, theirs, "walked", what, n=1, lineterm="")]
    assert not changes, "\n".join(changes[:40])


@cache
def ran(code):
    exec(code, names := {})
    return names


def numbers_in(result, text):
    """Figures that the page must print, wherever it shows this result."""
    match result:
        case EvaluationResult() if (
            found := re.search(r"Live: .*? at \S+ ≤ \S+: (.*?\))\.", text)
        ) and result.images.numel():
            rates = [str(result.rate_at(each)) for each in (0, *result.budgets)]
            return [found[1] if found[1] in rates else rates[0], f"{len(result.failures)} of {len(result)} images fall"]
        case AttackResult() | ReversalResult() if len(result) == 1 and "Attack ×" in text:
            return [f"{each:.1%}" for each in result.logits[0].softmax(0).topk(2).values.tolist()]
        case ReversalResult() if "Reversal step" in text:
            step = int(re.search(r"Reversal step\s*:\s*(\d+)", text)[1])
            return [f"{result.path_logits[0, step].softmax(0).max():.1%}"]
        case EffectResult() if "Exact maps" in text:
            return [f"{each:.3f}" for each in result.total_variation.tolist()]
        case BracketResult():
            return [f"{each:.3f}" for each in result.attack_distances.tolist() if len(result) == 1 and each > 0]
        case CertificationResult():
            return [
                f"{int(result.votes[0]):,} of {int(result.samples[0]):,} votes"
                if "votes" in text and "Image" in text and len(result) == 1
                else f"{result.accuracy_at(0):.1%}"
            ]
        case DefenceComparison() if result.pairing_weights is None:
            return [f"{each.value:.1%}" for rates in result.rates().values() for each in rates]
        case ReversalComparison():
            return [f"{each.value:.1%}" for rates in result.rates().values() for each in rates if each]
        case EffectComparison():
            return [cell for row in result.table()[1] for cell in row]
        case DetectorComparison():
            return [f"{result.auroc(each):.2f}" for each in ATTACKS]
        case SearchResult() if result.edges == ["arm"]:
            return [f"keeps the arm with {result.architecture['arm']}"]
        case (_, logits) if hasattr(logits, "softmax"):
            return [f"{logits.softmax(0).max():.1%}"]
    return []


class Walk:
    def __init__(self, browser, url, seed, patience=3):
        """`patience` is the seconds for which a long run may go on, before it is cancelled."""
        self.browser, self.chance, self.patience, self.log = browser, random.Random(seed), patience, []
        self.page = new_page(browser, viewport={"width": 1024, "height": 768})
        self.page.set_default_timeout(20_000)
        self.page.goto(url)
        self.numbers_checked = 0
        rest(self.page)

    def go(self, rests):
        moves = {self.tab: 5, self.section: 4, self.slider: 6, self.menu: 6, self.toggle: 5, self.model: 2}
        moves |= {self.type: 1, self.run: 4, self.interrupt: 1, self.reload: 1, self.upload: 0.3, self.follow_link: 0.7}
        try:
            for _ in range(rests):
                # Several moves in a row, so that some meet work that is still going on.
                for move in self.chance.choices(list(moves), list(moves.values()), k=self.chance.randint(1, 4)):
                    # What it was about to click may be gone, as a result arrives.
                    with suppress(BrowserTimeout):
                        self.log.append(f"{move.__name__} {move() or ''}")
                    self.page.wait_for_timeout(self.chance.choice([150, 400]))
                self.check()
                self.log.append("rest")
                counts = f"{self.log.count('rest')} rests, {len(self.log) - self.log.count('rest')} moves"
                print(
                    f"{counts}, {self.numbers_checked} numbers; at {self.page.url.partition('page=')[2][:50]}",
                    flush=True,
                )
        except BaseException as error:
            error.add_note(f"At {self.page.url}, after: {'; '.join(self.log[-25:])}")
            raise

    def _one_of(self, locator):
        found = locator.filter(visible=True).all()
        return self.chance.choice(found) if found else None

    def _click(self, locator):
        if (each := self._one_of(locator)) is None:
            return None
        name = each.get_attribute("aria-label", timeout=2000) or each.inner_text(timeout=2000)
        each.click(timeout=2000)
        return name or "a patch"

    def tab(self):
        click(self.page, "tab", name := self.chance.choice(TABS))
        self.page.wait_for_timeout(500)
        return name, self.section()

    def section(self):
        return self._click(self.page.locator("main").get_by_role("group").first.get_by_role("button"))

    def toggle(self):
        kinds = [
            "button[aria-pressed]:enabled",
            ".rx-gallery button",
            "[data-patch]",
            "nav button:enabled",
            ".MuiToggleButton-root",
        ]
        present = [each for each in kinds if self.page.locator(each).filter(visible=True).count()]
        return present and self._click(self.page.locator(self.chance.choice(present)))

    def slider(self):
        if (each := self._one_of(self.page.locator("input[type=range]:enabled"))) is None:
            return None
        keys = self.chance.choices(["ArrowLeft", "ArrowRight", "PageUp", "PageDown", "Home"], [4, 4, 2, 2, 1], k=2)
        for key in keys:
            each.press(key, timeout=2000)
        return each.get_attribute("aria-label", timeout=2000), keys

    def menu(self, name=None):
        if (each := self._one_of(self.page.get_by_role("combobox", name=name, disabled=False))) is None:
            return None
        each.click(timeout=2000, position={"x": 4, "y": 12})
        items = self.page.locator("li").filter(visible=True)
        try:
            items.first.wait_for(timeout=2000)
            if option := self.chance.choice(
                [text for text in items.all_inner_texts() if not AVOIDED.match(text)] or [""]
            ):
                items.get_by_text(option, exact=True).first.click(timeout=2000)
        finally:
            self.page.wait_for_timeout(400)
            if items.count():
                self.page.keyboard.press("Escape")
        return option

    def model(self):
        return self.menu(re.compile("^Model(?!s| to)"))

    def type(self):
        if (each := self._one_of(self.page.locator("main").get_by_role("textbox"))) is None:
            return None
        each.fill(text := self.chance.choice(["1", "2", "0.1", "4/255", "", "x"]), timeout=2000)
        return text

    def run(self):
        """Start what the section offers, do something else meanwhile, and come back."""
        page = self.page
        while not page.get_by_role("button", name=STARTERS).count():
            self.tab()
            page.wait_for_timeout(500)
        place = page.get_by_role("tab", selected=True).inner_text()
        if page.get_by_role("button", name="Compare", exact=True).count():
            self.menu("Models to compare")
        if (name := self._click(page.get_by_role("button", name=STARTERS, disabled=False))) is None:
            return None
        page.wait_for_timeout(500)
        meanwhile = self.chance.choice([self.slider, self.reload, lambda: click(page, "tab", "Attack"), lambda: None])()
        click(page, "tab", place)
        with suppress(BrowserTimeout):
            page.locator("html[data-busy=false]").wait_for(state="attached", timeout=1000 * self.patience)
        return name, meanwhile, self._cancel_all()

    def _cancel_all(self):
        cancels, count = self.page.get_by_role("button", name="Cancel", exact=True), 0
        while cancels.count():
            with suppress(BrowserTimeout):
                cancels.first.click(timeout=1000)
                count += 1
            self.page.wait_for_timeout(300)
        return count

    def interrupt(self):
        self.slider()
        self.page.wait_for_timeout(800)
        return self._cancel_all()

    def reload(self):
        self.page.wait_for_timeout(500)
        self.page.reload()
        self._wait_until_drawn(self.page)

    def follow_link(self):
        """Go on as a new visitor, from the link."""
        self.check()
        old, self.page = self.page, self._opened(self.page.url)
        old.context.close()

    def upload(self):
        self.page.locator("input[type=file][multiple]").set_input_files(files := self.chance.sample(PHOTOS, 2))
        return [each.name for each in files]

    @staticmethod
    def _wait_until_drawn(page):
        page.locator("html[data-busy]").wait_for(state="attached")
        page.locator("#loader").wait_for(state="hidden")

    def _opened(self, url):
        page = new_page(self.browser, viewport={"width": 1024, "height": 768})
        page.set_default_timeout(20_000)
        page.goto(url)
        self._wait_until_drawn(page)
        rest(page, 300)
        return page

    def check(self):
        page, ours = self.page, held(self.page)
        text = "\n".join(ours)
        assert not re.search(
            r"\b(nan|inf|None)\b|failed unexpectedly|Stopped after|Still running|^OUTSIDE",
            "\n".join(each for each in ours if not each.startswith("chart")),
            re.M,
        ), text[:3000]
        assert ("DIMMED" in ours) <= ("Out of date" in text), "A result is dimmed, and nothing says why."
        fresh = self._opened(page.url)
        # What a link cannot bring back, or what was cancelled or refused, must at least survive a reload.
        is_private = (
            fresh.get_by_text(LOST).count()
            or "Cancelled." in text
            or page.get_by_role("alert").count() > fresh.get_by_role("alert").count()
            or "restores the label" in text
            or "nothing to repair" in text
        )
        if is_private:
            self.reload()
        assert_same(ours, held(page if is_private else fresh), "reloaded" if is_private else "fresh")
        assert page.problems + fresh.problems == []
        fresh.context.close()
        self._check_the_python(text)

    def _check_the_python(self, text):
        code = copied_python(self.page)
        compile(code, "copied", "exec")
        # A run that was cut short would now run to its end. Uploads are named as in the visitor's own folder.
        if not re.search("marked: .*(Stopped early|Not computed)", code):
            for photo in PHOTOS:
                code = code.replace(repr(photo.name), repr(str(photo)))
            for name, result in ran(code).items():
                for number in numbers_in(result, text):
                    assert number in text, f"{name} gives {number}, which is not on the page.\n{code}"
                    self.numbers_checked += 1


if __name__ == "__main__":
    with nullcontext(sys.argv[3]) if sys.argv[3:] else serving() as address, browsing() as chromium:
        walk = Walk(chromium, address, int(sys.argv[1]), patience=12)
        walk.go(int(sys.argv[2]))
