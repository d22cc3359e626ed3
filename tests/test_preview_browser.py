"""The preview page in headless Chromium."""

import io
import shutil
from pathlib import Path

import pandas as pd
import pytest
from command_line import openwam as openwam
from PIL import Image
from recordings import code, record
from test_preview import Plain
from test_preview import preview as preview
from videos import number_in

from openwam.dataloader import DATASET_REGISTRY

playwright = pytest.importorskip("playwright.sync_api")
MARKUP = (
    '</script><!--<script>document.title="ran"</script><img src="x.png"> $data &amp; 抓 \u2028.'
)


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser, preview):
    """Opens a config's preview. The page must report no error, and ask for no other file."""
    page, faults, requests = browser.new_page(offline=True), [], []
    page.on("pageerror", faults.append)
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", lambda request: requests.append(request.url))

    def run(config, *arguments):
        preview(config, *arguments)
        page.goto(Path("preview.html").resolve().as_uri())
        return page

    yield run
    page.close()
    assert not faults
    assert {Path(url).name for url in requests if not url.startswith("data:")} == {"preview.html"}


def on_screen(page):
    return number_in(
        Image.open(io.BytesIO(page.locator(".screen img").screenshot()))
        .convert("RGB")
        .resize((96, 64))
    )


def test_playing_and_seeking_keep_the_frame_and_the_plots_together(visit, recording):
    page = visit(recording.config(normalize_mode=None), "--episode", 0, "--samples", 12)
    playwright.expect(page.locator(".controls output")).not_to_have_text("step 0/8")
    page.get_by_role("button", name="Pause").click()
    page.get_by_role("button", name="Sample 7").click()
    readouts, slider = page.locator(".action .plot output"), page.get_by_role("slider")
    slider.fill("3")
    assert on_screen(page) == code(0, 9) and page.locator(".badge").is_hidden()
    shown = list(map(float, readouts.all_inner_texts()))
    assert shown == pytest.approx(recording.actions[0][10], rel=1e-3)
    slider.fill("6")
    assert readouts.all_inner_texts() == ["masked"] * 3 and page.locator(".badge").is_visible()
    assert "5 of 8 steps and 3 of 3 dimensions" in page.locator(".action h4").inner_text()
    plot, masked = (page.locator(s).first.bounding_box() for s in (".plot svg", ".plot .masked"))
    assert (masked["x"] - plot["x"]) / plot["width"] == pytest.approx(5 / 8, abs=0.01)
    assert page.get_by_text("The unmasked steps of all 39 windows.").count() == 2
    ends = page.locator("[data-vector=action] .before .ends span").all_inner_texts()
    assert float(ends[1]) == pytest.approx(
        max(a[:, 0].max() for a in recording.actions.values()), 1e-3
    )


def test_text_that_holds_html_stays_text(visit, tmp_path):
    made = record(tmp_path / "<b>data", [12])
    pd.DataFrame({"task_index": [0]}, index=[MARKUP]).to_parquet(made.root / "meta/tasks.parquet")
    made.declare("action", dtype="float32", shape=[3], names=[MARKUP, "y", "z"])
    page = visit({"type": "mixture", "datasets": {"<i>one": made.config()}})
    assert page.locator(".prompt").all_text_contents() == [MARKUP] * 2
    assert page.locator(".plot header span").first.text_content() == f"0 {MARKUP}"
    assert page.locator("h2").inner_text() == "<i>one"
    assert page.title() == "c · preview" and page.locator("script").count() == 2
    assert page.locator("img:not([src^='data:']), i, dd b, pre b").count() == 0


@pytest.mark.filterwarnings("default::openwam.DatasetWarning")
def test_sources_of_every_kind_on_a_narrow_screen(visit, recording):
    DATASET_REGISTRY["plain"] = Plain
    sources = {
        "video": recording.config(action_keys=[], state_keys=[]),
        "slots": recording.config(unify_action=True, weight=2),
        "plain": {"type": "plain"},
    }
    config = {"type": "mixture", "weight_strategy": "uniform", "action_dim_override": None}
    page = visit(config | {"datasets": sources})
    page.set_viewport_size({"width": 400, "height": 800})
    assert "counts only with" in page.locator(".warnings").inner_text()
    for name, words in (
        ("slots", "3 of 80 dim"),
        ("plain", "2 of 3 steps"),
        ("video", "all masked"),
    ):
        page.get_by_role("button", name=name, exact=True).click()
        assert words in page.locator(".action h4").inner_text()
        assert page.evaluate("document.documentElement.scrollWidth") == 400
