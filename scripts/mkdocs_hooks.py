"""MkDocs hooks: the README, the changelog and the examples join the manual, and its generated blocks are filled."""

import re
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files

from scripts.blocks import filled

ROOT = Path(__file__).parents[1]
_PAGES_IN_ROOT = {"README.md": "index.md", "CHANGELOG.md": "changelog.md"}


def on_files(files: Files, config: Any) -> Files:
    examples = [path.relative_to(ROOT).as_posix() for path in ROOT.glob("examples/**/*.*") if path.suffix != ".pyc"]
    for source in [*_PAGES_IN_ROOT, *examples]:
        files.append(File.generated(config, _PAGES_IN_ROOT.get(source, source), abs_src_path=str(ROOT / source)))
    return files


def on_page_markdown(markdown: str, **_: Any) -> str:
    """Links are written for the repository. In the site, all pages lie in one folder."""
    page = filled(re.sub(r"\]\((?:docs/|\.\./)?([^)#]+)", _link_in_site, markdown))
    return page.replace(" ± ", "\N{NO-BREAK SPACE}±\N{NO-BREAK SPACE}")  # a figure stays on one line


def _link_in_site(link: re.Match[str]) -> str:
    return f"]({_PAGES_IN_ROOT.get(link[1], link[1])}"
