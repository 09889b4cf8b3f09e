"""Thirty visitors who each move the budget slider about every 10 s, and the server's memory over 100 visits.

python -m benchmarks.classroom
"""

import asyncio
import random
import time

import numpy as np
import psutil

from tests.browser import serving
from tests.websocket import Visit

VISITORS, MOVES = 30, 8
EXPIRY = ["--check-unused-sessions", "1000", "--unused-session-lifetime", "3000"]


async def arrive(url: str) -> Visit:
    await (visit := Visit()).open(url)
    await visit.announce("document_ready")
    return visit


async def student(visit: Visit, seed: int) -> list[float]:
    """Seconds from each move to the message that holds its attack."""
    chance, waits = random.Random(seed), []
    for move, notch in enumerate(chance.sample(range(9, 33), MOVES)):
        await asyncio.sleep(chance.uniform(5, 15) if move else chance.uniform(0, 10))
        start = time.perf_counter()
        await visit.set("Budget ε", notch)
        await asyncio.wait_for(visit.until(f" {notch}/255, untargeted"), 60)
        waits.append(time.perf_counter() - start)
    return waits


async def lesson(url: str) -> None:
    start = time.perf_counter()
    visits = await asyncio.gather(*(arrive(url) for _ in range(VISITORS)))
    print(f"{VISITORS} visitors, arriving at once, have their pages in {time.perf_counter() - start:.1f} s")
    await asyncio.sleep(8)
    waits = np.concatenate(await asyncio.gather(*map(student, visits, range(VISITORS))))
    median, late, worst = np.percentile(waits, [50, 95, 100])
    print(f"{len(waits)} moves: median {median:.2f} s, 95th percentile {late:.2f} s, worst {worst:.2f} s")
    await asyncio.sleep(3)
    for visit in visits:
        visit.socket.close()


async def megabytes_after(url: str, count: int) -> float:
    for _ in range(count):
        visit = await arrive(url)
        await asyncio.wait_for(visit.until("Reverse attack, "), 60)
        visit.socket.close()
    await asyncio.sleep(15)
    return max(each.memory_info().rss for each in psutil.Process().children()) / 1e6


if __name__ == "__main__":
    with serving(*EXPIRY) as address:
        asyncio.run(lesson(address))
        before, after = (asyncio.run(megabytes_after(address, count)) for count in (0, 100))
        print(f"Memory: {before:.0f} MB after the lesson, and {after:.0f} MB after 100 more visits")
