"""The manual against the product."""

import re
from pathlib import Path

import pytest

from daozhang.model.cases import Reason

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("README*.md"), *ROOT.glob("docs/*.md")])


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text()):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_both_readmes_lead_to_every_page():
    for readme in ROOT.glob("README*.md"):
        linked = set(re.findall(r"\(docs/([\w-]+\.md)", readme.read_text()))
        assert linked == {page.name for page in ROOT.glob("docs/*.md")}


def test_the_runbook_has_an_entry_for_every_kind_of_case():
    cases = (ROOT / "docs/operations.md").read_text().partition("## Cases")[2].partition("## ")[0]
    first_cells = re.findall(r"^\| (`.*?) \|", cases, re.MULTILINE)

    assert set(re.findall(r"\w+", " ".join(first_cells))) == set(Reason)
