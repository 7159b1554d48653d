"""MkDocs hooks: the README becomes the home page, and the examples and an API reference join the manual."""

from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files

import fl_core
import fl_core.testing
import orchestrator

ROOT = Path(__file__).parents[1]


def on_files(files: Files, config: Any) -> Files:
    pages = {"index.md": (ROOT / "README.md").read_text("utf-8").replace("](docs/", "]("), "api.md": _api()}
    for name, content in pages.items():
        files.append(File.generated(config, name, content=content))
    for path in (path for path in (ROOT / "examples").rglob("*.*") if path.suffix != ".pyc"):
        files.append(File.generated(config, path.relative_to(ROOT).as_posix(), abs_src_path=str(path)))
    return files


def on_page_markdown(markdown: str, **_: Any) -> str:
    return markdown.replace("](../examples/", "](examples/")


def _api() -> str:
    blocks = ["# Python API"]
    for package in (orchestrator, fl_core, fl_core.testing):
        blocks.append(f"## {package.__name__}")
        blocks += [
            f"::: {getattr(package, name).__module__}.{name}\n    options: {{show_root_full_path: false}}"
            for name in package.__all__
        ]
    return "\n\n".join(blocks)
