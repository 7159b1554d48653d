"""The page of public types, from their source: a field's text is the string that follows it."""

import ast
import inspect
from collections.abc import Iterator
from itertools import pairwise

import fl_core

_ELSEWHERE = {"Settings", "Infeasible", "InputError"}


def type_reference() -> str:
    public = (getattr(fl_core, name) for name in fl_core.__all__ if name not in _ELSEWHERE)
    classes = [each for each in public if inspect.isclass(each)]
    index = ", ".join(f"[`{each.__name__}`](#{each.__name__.lower()})" for each in classes)
    return "\n\n".join([index, *map(_section, classes)])


def _section(public: type) -> str:
    (definition,) = ast.parse(inspect.getsource(public)).body
    rows = [f"| `{name}` | {text} |" for name, text in _members(definition.body)]
    table = "\n".join(["| Member | Meaning |", "|---|---|", *rows]) if rows else ""
    return "\n\n".join(filter(None, [f"## {public.__name__}", ast.get_docstring(definition), table]))


def _members(body: list[ast.stmt]) -> Iterator[tuple[str, str]]:
    for node, following in pairwise([*body, None]):
        if isinstance(node, ast.AnnAssign):
            name = f"{ast.unparse(node.target)}: {ast.unparse(node.annotation)}"
            text = following.value.value if isinstance(following, ast.Expr) else ""
        elif isinstance(node, ast.FunctionDef):
            name, text = _signature(node), ast.get_docstring(node) or ""
        else:
            continue
        if text and not name.startswith("_"):
            yield name.replace("|", r"\|"), " ".join(text.split()).replace("|", r"\|")


def _signature(function: ast.FunctionDef) -> str:
    if any("property" in ast.unparse(decorator) for decorator in function.decorator_list):
        return f"{function.name}: {ast.unparse(function.returns).strip(chr(39))}"
    names = [argument.arg for argument in (*function.args.args[1:], *function.args.kwonlyargs)]
    return f"{function.name.replace('__call__', 'self')}({', '.join(names)})"
