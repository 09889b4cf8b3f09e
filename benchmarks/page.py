"""How long the page keeps a visitor waiting, in Chromium on the same machine as the server.

python -m benchmarks.page DATA
"""

import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
from playwright.sync_api import Page

import explorer as ex
from tests.browser import browsing, choose, click, new_page, serving

# From the key press to the frame that shows the new attack, measured inside the page.
_REDRAW = """([slider, text]) => new Promise(resolve => {
    const root = text.getRootNode(), budget = () => root.textContent.match(/PGD-20, [^,]*/)?.[0], before = budget()
    window.redrawn = new Promise(done => slider.addEventListener("keydown", () => {
        const start = performance.now()
        const check = () => requestAnimationFrame(budget() == before ? check : () => done(performance.now() - start))
        check()
    }, {once: true, capture: true}))
    resolve()
})"""


def slider_times(page: Page, moves: int = 15, settled: str = "Reverse attack, ") -> str:
    times = []
    slider = page.get_by_role("slider", name="Budget")
    for move in range(moves):
        page.get_by_text(settled).first.wait_for()
        page.wait_for_timeout(300)
        page.evaluate(_REDRAW, [slider.element_handle(), page.get_by_text("PGD-20, ").element_handle()])
        slider.press("ArrowRight" if move % 2 else "ArrowLeft")
        times.append(page.evaluate("window.redrawn"))
    return f"median {median(times):.0f} ms, worst {max(times):.0f} ms of {moves}"


def first_curve_time(page: Page) -> str:
    page.get_by_role("tab", name="Certify").click()
    page.get_by_text("Mean radius").wait_for()
    page.wait_for_timeout(1500)
    start = time.perf_counter()
    page.get_by_role("button", name="Certify the images").click()
    page.get_by_role("row", name="Live: ").wait_for()
    seconds = time.perf_counter() - start
    page.get_by_role("button", name="Cancel").click()
    return f"First live certified curve: {seconds:.1f} s"


def intervention_times(page: Page) -> str:
    """On DeiT-Tiny, from a click on a patch to the new class bars."""
    page.get_by_role("combobox", name="Model").first.click()
    page.locator("li").get_by_text("timm/deit_tiny").click()
    page.get_by_role("tab", name="Causes").click()
    page.get_by_role("button", name="By hand").click()
    page.locator('[data-patch="195"]').wait_for()
    page.get_by_text("Click a patch of the map").wait_for()
    root, times = page.get_by_text("0 repaired").evaluate_handle("each => each.getRootNode()"), []
    for patch in range(10):
        page.locator(f'[data-patch="{15 * patch}"]').hover()
        page.mouse.down()
        start = time.perf_counter()
        page.mouse.up()
        page.wait_for_function("([text, root]) => root.textContent.includes(text)", arg=[f"{patch + 1} repaired", root])
        times.append(1000 * (time.perf_counter() - start))
    return f"An intervention on DeiT-Tiny: median {median(times):.0f} ms, worst {max(times):.0f} ms of 10"


def seconds_until(page: Page, text: str) -> str:
    start = time.perf_counter()
    page.get_by_text(text).first.wait_for(timeout=600_000)
    return f"{time.perf_counter() - start:.1f} s"


def page_times(page: Page) -> str:
    """From a click on a tab to its finished result."""
    click(page, "tab", "Causes")
    maps = seconds_until(page, "Exact maps")
    click(page, "tab", "Failures")
    failures = seconds_until(page, "images fall")
    click(page, "tab", "Attack")
    return f"exact maps {maps}, the first failures {failures}"


def thousand_times(page: Page, data: Path) -> str:
    images = ex.load_images(data / "cifar10")[-1000:]
    with tempfile.TemporaryDirectory() as scratch:
        np.savez(file := f"{scratch}/last.npz", images=(255 * images.images).round().byte(), labels=images.labels)
        page.locator("input[type=file]").set_input_files(file)
        page.wait_for_url("**uploaded**")
        opening = seconds_until(page, "Reverse attack, ")
    click(page, "tab", "Failures")
    choose(page, "Evaluate", "all")
    evaluating = seconds_until(page, "of 1000 images fall")
    return f"1,000 uploaded images: opened in {opening}, evaluated at 8 budgets in {evaluating}"


if __name__ == "__main__":
    with serving() as url, browsing() as browser:
        openings = []
        for _ in range(5):
            for context in browser.contexts:
                context.close()
            page, start = new_page(browser), time.perf_counter()
            page.goto(url, wait_until="commit")
            page.get_by_text("PGD-20, ").wait_for()
            page.locator("#loader").wait_for(state="hidden")
            openings.append(time.perf_counter() - start)
        print(f"First result, empty cache: median {median(openings):.2f} s, worst {max(openings):.2f} s of 5")
        print(f"Slider: {slider_times(page)}")
        print(f"At 32 pixels: {page_times(page)}")
        print(first_curve_time(page))
        page.get_by_role("tab", name="Search").click()
        page.get_by_role("button", name="Search on MNIST").click()
        start = time.perf_counter()
        page.get_by_text("Searching: ").wait_for()
        page.get_by_role("tab", name="Attack").click()
        print(f"Slider during a search: {slider_times(page)}")
        page.get_by_role("tab", name="Search").click()
        page.get_by_text("141 of 141 evaluations; 1 of 9⁶").wait_for(timeout=600_000)
        print(f"The demo search, drawn live: {time.perf_counter() - start:.0f} s")
        page.goto(url)
        print(intervention_times(page))
        page.goto(f"{url}?model=timm/resnet18.a1_in1k")
        print(f"Slider on ResNet-18: {slider_times(page, 5, 'no contrastive head')}")
        print(f"At 224 pixels: {page_times(page)}")
        page.goto(url)
        print(thousand_times(page, Path(sys.argv[1])))
