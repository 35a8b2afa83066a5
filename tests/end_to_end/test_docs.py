"""The manual's links lead somewhere, and its reference pages keep up with the code."""

import re
import runpy
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

import flaresynth

ROOT = Path(__file__).parents[2]
MANUAL = sorted(ROOT.glob("docs/**/*.md"))


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text("utf-8"))


def links(page):
    """Return the file and the anchor of each link and picture that is not on the web."""
    inline = [child for token in tokens(page) for child in token.children or ()]
    targets = [child.attrs.get("href") or child.attrs.get("src") for child in inline]
    local = [target.partition("#") for target in targets if target and "://" not in target]
    return [((page.parent / path).resolve() if path else page, anchor) for path, _, anchor in local]


def anchors(page):
    """Return the anchors that GitHub gives to the page's headings."""
    parsed = tokens(page)
    titles = [parsed[i + 1].content for i, each in enumerate(parsed) if each.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", [*sorted(ROOT.glob("*.md")), *MANUAL], ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    broken = [
        f"{file.name}#{anchor}"
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


def test_the_readme_links_to_every_page():
    assert {page.resolve() for page in MANUAL} <= {file for file, _ in links(ROOT / "README.md")}


def test_the_python_reference_has_every_public_name():
    text = (ROOT / "docs/reference/python.md").read_text("utf-8")
    assert [name for name in flaresynth.__all__ if not re.search(f"`{name}[`(]", text)] == []


def test_the_page_of_keys_is_current():
    script = runpy.run_path(str(ROOT / "docs/write_keys.py"))
    assert script["PAGE"].read_text("utf-8") == script["page"](), "run python docs/write_keys.py"


def test_the_page_of_keys_has_the_networks_keys_and_the_tasks_that_read_a_key():
    text = (ROOT / "docs/reference/keys.md").read_text("utf-8")
    rows = {cells[0]: cells for cells in (line[2:].split(" | ") for line in text.splitlines())}
    assert rows["`network.latent_blocks`"][1:3] == ["`8`", "0 to 64"]
    assert rows["`composite.mode`"][3] == "`flare`"
    assert rows["`gamma`"][3] == "`flare`, `haze`, `lit`, yours"
    assert rows["`holdout`"][3] == "all"
