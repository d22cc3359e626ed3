"""The docs' links, commands and examples. Those of docs/benchmarks run in test_benchmarks.py."""

import re
import shlex
import warnings
from pathlib import Path

import numpy as np
import pytest
import typer
from command_line import openwam as openwam
from PIL import Image

from openwam.cli import app

REPOSITORY = Path(__file__).parents[1]
PAGES = [*sorted(REPOSITORY.glob("*.md")), *sorted(REPOSITORY.glob("docs/**/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda p: str(p.relative_to(REPOSITORY)))


def blocks(page, languages):
    return re.findall(rf"```(?:{languages})\n(.*?)```", page.read_text("utf-8"), re.S)


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.S)


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists() and (not anchor or anchor in anchors(target)), link


@each_page
def test_commands_take_the_arguments_shown(page):
    script = "".join(blocks(page, "sh|bash")).replace("\\\n", " ")
    for line in re.findall(r"(?:^|-m |tools/run )openwam (.*)", script, re.M):
        command, words = typer.main.get_command(app), shlex.split(re.sub(r" \[.*", "", line), True)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        assert not command.make_context(line, words).args, line


def test_the_demo_and_the_examples_that_use_its_data(openwam):
    status, output = openwam("demo")
    assert status == 0 and "9 frames of 384x320" in output
    assert Path("openwam-demo/dataset/meta/normalization_stats.npy").exists()
    assert np.asarray(Image.open("openwam-demo/sample.png")).std() > 10
    pages = [page for page in PAGES if page.parent.name != "benchmarks"]
    examples = [(page, code) for page in pages for code in blocks(page, "python")]
    assert len(examples) >= 10
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*not computed for this config")
        for page, code in examples:
            exec(compile(code, f"an example in {page.name}", "exec"), {"__name__": "example"})
