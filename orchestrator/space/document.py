"""Reading YAML (or JSON) as people save it. Whatever is ambiguous gets a message with its line."""

import json
import logging
import re
from contextlib import suppress
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, nodes
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.parser import ParserError
from ruamel.yaml.reader import ReaderError
from ruamel.yaml.scanner import ScannerError
from ruamel.yaml.tokens import TagToken

from fl_core.ground.decoding import decode
from fl_core.ground.errors import InputError
from fl_core.ground.options import normal_key

MAX_BYTES = 1_000_000
MAX_DEPTH = 20
MAX_VALUES = 500_000
"""With every alias written out."""

_TOO_DEEP = f"nesting is deeper than the limit of {MAX_DEPTH}"
_WHOLE_NUMBER_LISTS = re.compile(r"(seeds?|clients|byzantine|classes|hidden|channels|rounds|size|steps|target)$")
_FREE_TEXT = {"name", "label", "description", "path", "missing"}
_COMMA_NUMBER = re.compile(r"[-+]?\d+,\d+(e[-+]?\d+)?", re.IGNORECASE)
_JSON_STRING_OR_COMMA = re.compile(r'("(?:[^"\\]|\\.)*")|,')
_AFTER_COMMA = re.compile(r"\d+(e[-+]?\d+)?", re.IGNORECASE)


def read_document(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if len(content) > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_BYTES:,} bytes for a search space")
    try:
        decoded = decode(content)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if decoded.guess:
        logging.getLogger("fl_core").warning("%s: %s. If that is wrong, save the file as UTF-8", path, decoded.guess)
    return parse_document(decoded.text, str(path))


def parse_document(text: str, origin: str) -> Any:
    """YAML 1.2, in which `1e-3` is a number."""
    text = text.replace("\r\n", "\n").replace("\r", "\n").replace("\xa0", " ")
    with suppress(ValueError, RecursionError):
        if isinstance(json.loads(text), dict):  # JSON may be indented with tabs, and has no decimal commas
            text = _JSON_STRING_OR_COMMA.sub(lambda found: found[1] or ", ", text.replace("\t", " "))
    try:
        yaml = YAML(typ="safe", pure=True)
        if (root := yaml.compose(text)) is None:
            return None
        for token in yaml.scan(text):
            if isinstance(token, TagToken) and token.value != ("!!", "str"):
                raise _refuse("tags such as !!python are not allowed: a search space is plain data", token.start_mark)
        _check_size(root)
        _check_node(root, "")
        return yaml.constructor.construct_document(root)
    except MarkedYAMLError as error:
        raise InputError(f"{origin}, {_explain(error, text)}") from None
    except ReaderError as error:
        line = text.count("\n", 0, error.position)
        raise InputError(f"{origin}, line {line + 1}: it holds a control character, so it is not plain text") from None
    except RecursionError:
        raise InputError(f"{origin}: {_TOO_DEEP}") from None
    except (YAMLError, ValueError, TypeError) as error:
        raise InputError(f"{origin}: {error}") from None


def _explain(error: MarkedYAMLError, text: str) -> str:
    line = (error.problem_mark or error.context_mark).line
    problem = ", ".join(filter(None, (error.context, error.problem)))
    if isinstance(error, ScannerError | ParserError):  # their wording seldom names the cause
        lines = text.split("\n")[: line + 1]
        if "\t" in lines[-1]:
            return f"line {line + 1}: it holds a tab; YAML needs spaces"
        for number, content in enumerate(lines, start=1):
            if content.lstrip().startswith(("//", "```")):
                return f"line {number}: remove {content.strip()!r:.40}, or start it with # to make it a comment"
    return f"line {line + 1}: {problem}"


def _refuse(problem: str, mark: Any) -> MarkedYAMLError:
    return MarkedYAMLError(problem=problem, problem_mark=mark)


def _check_size(root: nodes.Node) -> None:
    """Level by level, so that an alias counts wherever it is used."""
    level, count = [root], 0
    for _ in range(MAX_DEPTH + 1):
        below: list[nodes.Node] = []
        for node in level:
            if isinstance(node, nodes.CollectionNode):
                below += chain.from_iterable(node.value) if isinstance(node, nodes.MappingNode) else node.value
            if count + len(below) > MAX_VALUES:
                raise InputError(f"with aliases written out, it exceeds the limit of {MAX_VALUES:,} values")
        level, count = below, count + len(below)
    if level:
        raise InputError(f"{_TOO_DEEP}, or an alias refers to itself")


def _check_node(node: nodes.Node, key: str) -> None:
    if isinstance(node, nodes.MappingNode):
        for (_, value), (next_key, next_value) in pairwise(node.value):
            if _split_by_comma(value, next_key) and next_value.value == "":
                raise _decimal_comma(f"{value.value},{next_key.value}", value)
        lines: dict[str, int] = {}
        for key_node, value in node.value:
            if not isinstance(key_node, nodes.ScalarNode):
                raise _refuse("a key must be a name", key_node.start_mark)
            name = normal_key(key_node.value)
            if name in lines:
                raise _refuse(f"{key_node.value!r} is repeated from line {lines[name]}", key_node.start_mark)
            lines[name] = key_node.start_mark.line + 1
            _check_node(value, name)
    elif isinstance(node, nodes.SequenceNode):
        if not _WHOLE_NUMBER_LISTS.search(key):
            _check_commas(node.value)
        for member in node.value:
            _check_node(member, key)
    elif key not in _FREE_TEXT and _COMMA_NUMBER.fullmatch(node.value):
        raise _decimal_comma(node.value, node)


def _check_commas(members: list[nodes.Node]) -> None:
    """[1,2,3] is a list, but [0,5], [0,01] and [1,5, 100] hold decimals."""
    pairs = list(pairwise(members))
    spaced = any(second.start_mark.index - first.end_mark.index > 1 for first, second in pairs)
    fractions = len(members) % 2 == 0 and all(member.value == "0" for member in members[::2])
    for first, second in pairs:
        if _split_by_comma(first, second) and (spaced or fractions or re.match(r"0\d", second.value)):
            raise _decimal_comma(f"{first.value},{second.value}", first)


def _split_by_comma(first: nodes.Node, second: nodes.Node) -> bool:
    return (
        isinstance(first, nodes.ScalarNode)
        and isinstance(second, nodes.ScalarNode)
        and second.start_mark.index == first.end_mark.index + 1
        and second.start_mark.line == first.end_mark.line
        and not (first.style or second.style)
        and bool(_AFTER_COMMA.fullmatch(second.value) and _COMMA_NUMBER.fullmatch(f"{first.value},{second.value}"))
    )


def _decimal_comma(typed: str, node: nodes.Node) -> MarkedYAMLError:
    return _refuse(
        f"{typed} has a comma in a number. Write {typed.replace(',', '.')} for a decimal, "
        f"{typed.replace(',', '')} for thousands, or [{typed.replace(',', ', ')}] for a list",
        node.start_mark,
    )
