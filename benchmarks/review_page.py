"""How long Chromium takes to open the review page of 1,000 slides, up to the first one's patches.

The target is 3 s. Run it as:  python -m benchmarks.review_page
"""

import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from bagbench.scoring.maps import SlideMaps
from tests.support.files import grid
from tests.support.reviewed import browser_page, page_of, review, stored_run

SLIDES = 1000


def write_page(folder):
    """All slides have the first one's pictures: noise, which is the hardest to compress."""
    random, ids = np.random.default_rng(0), [f"slide_{n:04}" for n in range(SLIDES)]
    Image.fromarray(random.integers(256, size=(4096, 4096, 3), dtype="B")).save(folder / "a.jpg")
    maps = SlideMaps({"score": random.random(64)}, False, grid(8, 512), 512.0)
    bags = {"slide_id": ids, "label": [1] * SLIDES}
    runs = [stored_run(folder, bags, np.linspace(-5, 5, SLIDES), dict.fromkeys(ids, maps))]
    review(folder, runs, {ids[0]: folder / "a.jpg"}, slides=1)
    first = folder / f"heatmaps/chosen/review/{ids[0]}.js"
    for slide in ids[1:]:
        first.with_stem(slide).hardlink_to(first)
    print(f"A slide's pictures take {first.stat().st_size / 1e6:.1f} MB.")
    return page_of(folder, runs, [folder / "heatmaps/chosen"])


def seconds_to_open(tab, page):
    tab.goto("about:blank")
    start = time.perf_counter()
    tab.goto(page.as_uri())
    tab.wait_for_selector("#ends img")
    tab.evaluate("Promise.all([...document.querySelectorAll('#ends img')].map(i => i.decode()))")
    return time.perf_counter() - start


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        page = write_page(Path(scratch))
        with browser_page() as tab:
            times = [seconds_to_open(tab, page) for _ in range(5)]
    print(f"{times[0]:.2f} s at first, and a median of {statistics.median(times):.2f} s.")
