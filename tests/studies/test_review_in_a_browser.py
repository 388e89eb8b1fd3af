"""The review page, opened from disk in Chromium."""

import io
import shutil

import numpy as np
import pytest
from PIL import Image

from bagbench.scoring.maps import SlideMaps
from bagbench.studies.own_cohort import heatmaps
from tests.support.files import TISSUE, grid, painted
from tests.support.reviewed import CHROMIUM, browser_page, review, stored_run

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="there is no `chromium` on the PATH")

IDS = [  # the worst error first
    "<img src=x onerror=document.title=1>",
    '</script><b>"it\'s"',
    "50%25 #1?&amp;",
    "Срез  病理 شريحة",
    "{{ 7 }}",
    "001",
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The last slide is past the limit, and the last but one has too small an image."""
    folder = tmp_path_factory.mktemp("review") / "a #1 é"
    folder.mkdir()
    Image.fromarray(painted(512, (TISSUE, 128, 128, 384, 384))).save(folder / "whole.png")
    Image.new("RGB", (200, 200), TISSUE).save(folder / "small.png")
    scores = np.arange(16) / 15
    maps = SlideMaps({"score": scores, "class_<i>": 1 - scores}, True, grid(4, 64, 128), 64.0)
    bags = {"slide_id": IDS[::-1], "label": [1] * 6}
    run = stored_run(folder, bags, -np.arange(6), dict.fromkeys(IDS, maps))
    images = dict.fromkeys(IDS, folder / "whole.png") | {IDS[4]: folder / "small.png"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(heatmaps, "_draw", lambda *_: None)  # it is slow, and the page does without
        review(folder, [run], images, slides=5, top=2)
    return folder


@pytest.fixture(scope="module")
def tab():
    with browser_page() as tab:
        tab.set_default_timeout(20_000)
        tab.faults = []
        tab.on(
            "request", lambda r: r.url.startswith(("file:", "data:")) or tab.faults.append(r.url)
        )
        tab.on("pageerror", lambda error: tab.faults.append(error))
        tab.on("console", lambda said: "Policy" in said.text and tab.faults.append(said.text))
        yield tab


@pytest.fixture
def page(tab, folder):
    tab.goto((folder / "review.html").as_uri())
    tab.wait_for_selector("#ends img")
    yield tab
    assert not tab.faults


def colour_at(page, x, y):
    """On the screen, at a place on the slide."""
    left, top = page.evaluate(
        """([x, y]) => {
            const at = new DOMPoint(x, y).matrixTransform(view.getScreenCTM());
            return [at.x, at.y];
        }""",
        [x, y],
    )
    shot = page.screenshot(clip={"x": left, "y": top, "width": 1, "height": 1})
    return Image.open(io.BytesIO(shot)).convert("RGB").getpixel((0, 0))


def test_keys_step_through_the_slides_and_their_ids_stay_text(page):
    assert page.locator("tbody bdi").all_inner_texts() == IDS
    for slide in IDS[:4]:
        page.wait_for_selector("#ends img")  # a slide's pictures are hidden until they are its own
        assert page.inner_text("#name") == slide
        assert page.inner_text("#about").startswith("Truth: <b>tumour</b>. Answer: P(")
        page.keyboard.press("ArrowDown")
    page.wait_for_selector("#remark:has-text('patches lie outside it')")
    assert not page.locator("#ends img").count()
    page.keyboard.press("ArrowDown")
    assert page.inner_text("#remark") == "This slide has no pictures."
    assert not page.is_visible("#view")
    page.keyboard.press("ArrowUp")
    assert page.inner_text("#name") == IDS[4]
    assert page.locator("b, i, img[src=x]").count() == 0
    assert "review" in page.title()


def test_the_slider_fades_the_overlay_over_the_tissue(page):
    yellow, black = np.array([252, 255, 164]), np.array([0, 0, 4])  # the ends of the scale
    grey = 0.2 * np.array(TISSUE) + 0.8 * np.dot(TISSUE, [0.2126, 0.7152, 0.0722])
    assert colour_at(page, 360, 360) == pytest.approx(0.4 * yellow + 0.6 * grey, abs=4)
    page.fill("#opacity", "100")
    assert colour_at(page, 360, 360) == pytest.approx(yellow, abs=2)
    assert page.locator("#ticks span").all_inner_texts() == ["0", "0.25", "1"]
    page.select_option("#map", "For <i>")
    assert colour_at(page, 360, 360) == pytest.approx(black, abs=2)
    page.keyboard.press("o")
    assert colour_at(page, 360, 360) == pytest.approx(TISSUE, abs=3)
    page.keyboard.press("o")
    page.keyboard.press("ArrowLeft")
    assert page.input_value("#opacity") == "90"


def test_a_patch_opens_at_its_full_size_and_the_slide_zooms(page):
    captions = ["H1: 1", "H2: 0.933", "L1: 0", "L2: 0.0667"]
    assert page.locator("figcaption").all_inner_texts() == captions
    page.click("#ends img")
    assert page.locator("#large img").bounding_box()["width"] == 64
    assert page.inner_text("#large p") == "H1, at x = 320, y = 320"
    page.keyboard.press("Escape")
    page.hover("#view")
    page.mouse.wheel(0, -100)
    page.wait_for_selector("#view:not([viewBox='96 96 320 320'])")
    page.dblclick("#view")
    assert page.get_attribute("#view", "viewBox") == "96 96 320 320"


def test_search_finds_an_id_in_any_script(page):
    for typed, slide in {"срез": IDS[3], "%25 #": IDS[2], "</SCRIPT>": IDS[1]}.items():
        page.keyboard.press("/")
        page.keyboard.type(typed)
        assert page.locator("tbody bdi:visible").all_inner_texts() == [slide]
        assert page.inner_text("#name") == slide
        page.keyboard.press("Enter")


def test_a_page_without_its_folder_says_what_is_missing(tab, folder, tmp_path):
    shutil.copy(folder / "review.html", tmp_path)
    tab.goto((tmp_path / "review.html").as_uri())
    tab.wait_for_selector("#remark:has-text('Keep the folder')")
