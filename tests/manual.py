"""The code blocks of the README and the manual. A Python block that opens with `# name.py` is a file."""

import re

from docs.generate import DOCS

PAGES = {page.name: page for page in [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))]}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page].read_text("utf-8"), re.DOTALL | re.MULTILINE)


FILES = {
    found[1]: block
    for page in PAGES
    for block in blocks(page, "python")
    if (found := re.match(r"# (\w+\.py)\n", block))
}


def write_files(folder):
    for name, source in FILES.items():
        (folder / name).write_text(source, "utf-8")
