"""How long the page keeps a visitor waiting, in Chromium on the same machine as the server.

python -m benchmarks.page
"""

import time
from statistics import median

from playwright.sync_api import Page

from tests.browser import browsing, new_page, serving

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


def slider_times(page: Page, moves: int = 15) -> str:
    times = []
    slider = page.get_by_role("slider").first
    for move in range(moves):
        page.get_by_text("Reverse attack, ").wait_for()
        page.wait_for_timeout(300)
        page.evaluate(_REDRAW, [slider.element_handle(), page.get_by_text("PGD-20, ").element_handle()])
        slider.press("ArrowRight" if move % 2 else "ArrowLeft")
        times.append(page.evaluate("window.redrawn"))
    return f"median {median(times):.0f} ms, worst {max(times):.0f} ms of {moves}"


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
        page.get_by_role("tab", name="Search").click()
        page.get_by_role("button", name="Search on MNIST").click()
        start = time.perf_counter()
        page.get_by_text("Searching: ").wait_for()
        page.get_by_role("tab", name="Attack").click()
        print(f"Slider during a search: {slider_times(page)}")
        page.get_by_role("tab", name="Search").click()
        page.get_by_text("141 of 141 evaluations; 1^6").wait_for(timeout=600_000)
        print(f"The demo search, drawn live: {time.perf_counter() - start:.0f} s")
