"""The default that each option first had. An entry never changes, whatever becomes of the default.

Both tables are keyed by `settings`, or by a built-in piece such as `defense:krum`.
"""

import json
from importlib.resources import files
from typing import Any

_TABLES = json.loads(files("fl_core.ground").joinpath("first_defaults.json").read_text("utf-8"))

RELEASED: dict[str, dict[str, Any]] = _TABLES["released"]
"""The options that a piece first came with."""
ADDED: dict[str, dict[str, Any]] = _TABLES["added"]
"""Each later option, with the value that does what the piece did without it."""


def first_defaults(owner: str) -> dict[str, Any]:
    return RELEASED.get(owner, {}) | ADDED.get(owner, {})
