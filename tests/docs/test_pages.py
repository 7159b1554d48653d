"""The manual's derived parts are current, and its links lead somewhere."""

import re

import pytest

from docs.generate import pages
from tests.manual import PAGES

LINK = re.compile(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)")


def test_the_generated_parts_are_current():
    stale = [path.name for path, text in pages().items() if path.read_text("utf-8") != text]
    assert not stale, "run `python -m docs.generate`"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES.values(), ids=list(PAGES))
def test_links(page):
    links = [(page.parent / (file or page.name), anchor) for file, anchor in LINK.findall(page.read_text("utf-8"))]
    assert [path.name for path, _ in links if not path.exists()] == []
    assert [anchor for path, anchor in links if anchor and anchor not in anchors(path)] == []
