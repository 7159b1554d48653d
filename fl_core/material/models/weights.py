"""Saved weights as people have them: inside a checkpoint, under a wrapper's names, with the classes in any order."""

import re
from argparse import Namespace
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor

from fl_core.ground.errors import InputError

# DataParallel, Opacus, torch.compile, FSDP and checkpoint_wrapper, each of which may also wrap a part.
WRAPPERS = r"(?<![^.])(?:_?module|_orig_mod|_fsdp_wrapped_module|_checkpoint_wrapped_module)\."


def read_weights(path: Path, own: Collection[str]) -> tuple[dict[str, Tensor], list[str]]:
    """The model's tensors in a file, by their `own` names, and its classes if it lists them."""
    try:
        with torch.serialization.safe_globals([Namespace]):
            saved = load_file(path) if path.suffix == ".safetensors" else torch.load(path, "cpu", weights_only=True)
    except Exception as error:  # Both readers answer a damaged file with errors of many kinds.
        if pickled := re.search(r"GLOBAL (\S+)", str(error)):
            raise InputError(f"it holds a pickled {pickled[1]}, which could run code: save only a state_dict") from None
        raise InputError("it cannot be read as a state dict: it is damaged, or of another format") from None
    entries = dict(_flattened(saved, ""))
    tensors = {re.sub(WRAPPERS, "", name): value for name, value in entries.items() if isinstance(value, Tensor)}
    prefix = prefix_of(tensors, own)
    numbered = {name.partition("class_to_idx.")[2]: value for name, value in entries.items() if "class_to_idx." in name}
    listed = [value for name, value in entries.items() if re.search(r"\bclass(es|_names)$", name)]
    classes = next(
        (each for each in listed if isinstance(each, list | tuple)), sorted(numbered, key=numbered.__getitem__)
    )
    held = {name.removeprefix(prefix): value for name, value in tensors.items() if name.startswith(prefix)}
    return held, list(map(str, classes))


def prefix_of(saved: Collection[str], own: Collection[str]) -> str:
    """What stands before the model's `own` names among the `saved` ones, such as `state_dict.model.`."""
    cuts = ((name, dot.end()) for name in saved for dot in re.finditer(r"^|\.", name))
    counts = Counter(name[:cut] for name, cut in cuts if name[cut:] in own)
    best = [prefix for prefix, count in counts.items() if count == max(counts.values())]
    if len(best) > 1:
        raise InputError(f"it holds several models, under {' and '.join(map(repr, best))}: save only one of them")
    return best[0] if best else ""


def head_order(saved: Sequence[str], classes: Sequence[str]) -> list[int]:
    """For each of the data's `classes`, the output of a saved head that stands for it."""
    heads, wanted = ([re.sub(r"[\W_]+(?<!^-)", "", name.casefold()) for name in names] for names in (saved, classes))
    if sorted(heads) == sorted(wanted) and len(set(heads)) == len(heads):
        return list(map(heads.index, wanted))
    if any(all(re.fullmatch(r"(label)?-?\d+", name) for name in names) for names in (heads, wanted)):
        return list(range(len(heads)))  # mere numbers say nothing but the order
    order: dict[int, int] = {}
    for alike in (str.__eq__, _abbreviates):
        for number, name in enumerate(wanted):
            found = [output for output, head in enumerate(heads) if output not in order.values() and alike(name, head)]
            if len(found) == 1:
                order.setdefault(number, found[0])
    if len(left := set(range(len(heads))) - set(order.values())) <= 1:
        return [order[number] if number in order else min(left) for number in range(len(wanted))]
    raise InputError(
        f"its head has the outputs {', '.join(saved)}, and the data the classes {', '.join(classes)}. "
        "Set the model's option labels to the data's classes, in the order of those outputs"
    )


def _abbreviates(first: str, second: str) -> bool:
    shorter, longer = sorted((first, second), key=len)
    return len(shorter) >= 3 and shorter.isalpha() and longer.startswith(shorter)


def _flattened(saved: Any, name: str) -> Iterator[tuple[str, Any]]:
    if not isinstance(saved, Mapping):
        yield name, saved
        return
    for key, value in saved.items():
        yield from _flattened(value, f"{name}.{key}".lstrip("."))
