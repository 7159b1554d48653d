"""The manual's derived parts are current, and its links lead somewhere."""

import re
from dataclasses import fields

import pytest

import fl_core
from docs.generate import pages
from docs.type_reference import type_reference
from tests.manual import PAGES

LINK = re.compile(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)")


def test_the_generated_parts_are_current():
    stale = [path.name for path, text in pages().items() if path.read_text("utf-8") != text]
    assert not stale, "run `python -m docs.generate`"


@pytest.mark.parametrize("name", ["Context", "View", "Probe", "RoundStart", "AttackingClient", "Evaluation", "Problem"])
def test_every_field_that_a_plug_in_is_handed_is_explained(name):
    section = type_reference().partition(f"## {name}\n")[2].partition("\n## ")[0]
    assert [field.name for field in fields(getattr(fl_core, name)) if f"`{field.name}: " not in section] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES.values(), ids=list(PAGES))
def test_links(page):
    links = [(page.parent / (file or page.name), anchor) for file, anchor in LINK.findall(page.read_text("utf-8"))]
    assert [path.name for path, _ in links if not path.exists()] == []
    assert [anchor for path, anchor in links if anchor and anchor not in anchors(path)] == []
