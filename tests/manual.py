"""The code blocks of the README and the manual. A block that opens with `# name.py` or `# name.yaml` is a file."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page.read_text("utf-8") for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


def all_blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", PAGES[page], re.DOTALL | re.MULTILINE)


def blocks(page, language):
    return [block for kind, block in all_blocks(page) if kind == language]


def shell_lines(block):
    return [shlex.split(line, comments=True) for line in block.splitlines()]


FILES = {
    found[1]: block
    for page in PAGES
    for _, block in all_blocks(page)
    if (found := re.match(r"# (\w+\.(?:py|yaml))\n", block))
}


def write_files(folder):
    for name, source in FILES.items():
        (folder / name).write_text(source, "utf-8")
