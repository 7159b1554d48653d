"""Search spaces as people type them."""

import json
from pathlib import Path

import pytest

from fl_core import InputError
from orchestrator.space.document import MAX_BYTES, parse_document
from tests.stand_ins import write_colour_npz

CLEAN = """\
description: Même ε
base:
  dataset: fashion_mnist
  lr: 0.001
  rounds: 200
  augment: true
grid:
  defense: [krum, multi_krum]
  attack: [none, {name: reverse, epsilon: 100}]
  seed: [1]
"""
AS_DATA = parse_document(CLEAN, "clean")
RESPELLINGS = [
    ("0.001", "1e-3"),
    ("0.001", '"1E-3"'),
    ("0.001", ".001  # small"),
    ("200", "2e2"),
    ("200", "200.0"),
    ("100}", "100.0}"),
    ("true", "yes"),
    ("true", "On"),
    ("none", "no"),
    ("none", "off"),
    ("none", "None"),
    ("none", "null"),
    ("none", "false"),
    ("[1]", "1"),
    ("[1]", "[1, 1.0]"),
    ("[1]", "\n    - 1"),
    ("krum, multi_krum", "Krum, Multi-Krum"),
    ("krum, multi_krum", "{name: krum, p: 2, pre: []}, {Name: MultiKrum}"),
    ("fashion_mnist", "FashionMNIST"),
    ("fashion_mnist", "Fashion-MNIST"),
    ("base:", "Base:"),
    ("  lr", "\xa0\xa0LR"),
    ("base:", "plugins:\nresources: {clients-per-actor: 0}\nname: 2024\nbase:"),
    ("base:", "base:\n  clients: 12\n  assumed_byzantine: 2\n  mu: 0\n  model: {name: mlp, hidden: 100}"),
    ("base:", "base:\n  public_poison: off\n  public_size: none\n  public_dataset: no\n  visible_honest: ~"),
    ("base:", "base:\n  <<: {lr: 5, Batch Size: 50}"),
    ("description", "%YAML 1.1\n---\ndescription"),
]
SAVED = {
    "BOM": CLEAN.encode("utf-8-sig"),
    "CRLF": CLEAN.replace("\n", "\r\n").encode(),
    "UTF-16": CLEAN.encode("utf-16"),
    "Windows-1252": CLEAN.encode("cp1252", "replace"),
    "JSON": json.dumps(AS_DATA, separators=(",", ":")).encode(),
    "JSON with tabs": json.dumps(AS_DATA, indent="\t").encode("utf-8-sig"),
}


@pytest.mark.parametrize(("clean", "typed"), RESPELLINGS)
def test_another_spelling_gives_the_same_ids(ids, clean, typed):
    assert CLEAN.count(clean) == 1
    assert ids(CLEAN.replace(clean, typed)) == ids(CLEAN)


@pytest.mark.parametrize("form", SAVED)
def test_another_way_of_saving_gives_the_same_ids(ids, form):
    assert ids(SAVED[form]) == ids(CLEAN)


@pytest.mark.parametrize("word", ["no", "off", "No", "false"])
def test_no_and_off_are_false(ids, word):
    assert ids(CLEAN.replace("true", word)) == ids(CLEAN.replace("  augment: true\n", "")) != ids(CLEAN)


@pytest.mark.parametrize(
    ("clean", "typed", "message"),
    [
        ("rounds", "lr", "line 5: 'lr' is repeated from line 4"),
        ("rounds", "LR", "line 5: 'LR' is repeated from line 4"),
        ("grid", "base", "line 7: 'base' is repeated from line 2"),
        ("  rounds", "\trounds", "line 5: it holds a tab"),
        ("description", "```yaml\ndescription", "line 1: remove '```yaml'"),
        ("grid", "// the axes\ngrid", "line 7: remove '// the axes'"),
        ("0.001", "0,001", "line 4: 0,001 has a comma in a number. Write 0.001"),
        ("200", "1,500", "line 5: 1,500 has a comma .* 1500 for thousands"),
        ("100}", "0,5}", "line 9: 0,5 has a comma"),
        ("seed: [1]", "mu: [0,1, 0,5]", "line 10: 0,1 has a comma"),
        ("seed: [1]", "attack.epsilon: [0,5]", "line 10: 0,5 has a comma"),
        ("seed: [1]", "attack.epsilon: [1,5, 100]", "line 10: 1,5 has a comma"),
        ("200", "2\x0000", "line 5: it holds a control character"),
        ("[1]", "*seeds", "line 10: found undefined alias 'seeds'"),
        ("[1]", "!!bool perhaps", "line 10: tags"),
        ("[krum, multi_krum]", "[krum, multi_krum", "line 9: "),
    ],
)
def test_what_is_ambiguous_or_broken_gets_its_line(ids, clean, typed, message):
    with pytest.raises(InputError, match=f"space.yaml, {message}"):
        ids(CLEAN.replace(clean, typed))


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("seed: [0,1]", [0, 1]),
        ("assumed_byzantine: [0,1, 2]", [0, 1, 2]),
        ("attack.epsilon: [1,2,3]", [1, 2, 3]),
        ("mu: [0,0.5,1]", [0, 0.5, 1]),
        ('{"mu":[0,1]}', [0, 1]),
        ('{"label":["a,b \\",c"]}', ['a,b ",c']),
    ],
)
def test_commas_without_spaces_can_still_separate(text, values):
    assert list(parse_document(text, "text").values()) == [values]


LEVELS = [f"k{level}: &k{level} [{', '.join([f'*k{level - 1}'] * 10)}]" for level in range(1, 12)]
PAST_LIMITS = {
    "limit of 1,000,000 bytes": "#" * (MAX_BYTES + 1),
    "nesting is deeper than the limit of 20": "- " * 100_000,
    "limit of 500,000 values": "\n".join(["k0: &k0 0", *LEVELS]),
    "an alias refers to itself": "grid: &a [*a]",
    "nesting is deeper": "\n".join(["k0: &k0 0", *(f"k{i}: &k{i} [*k{i - 1}]" for i in range(1, 30))]),
    "1,030,301 cells, and the limit is 1,000,000": f"grid: {{seed: &a {list(range(1, 102))}, rounds: *a, lr: *a}}",
}


@pytest.mark.parametrize("message", PAST_LIMITS)
def test_limits(ids, message):
    with pytest.raises(InputError, match=message):
        ids(PAST_LIMITS[message])


def test_paths_are_relative_to_the_file(tailorbench, tmp_path):
    folder = tmp_path / "my études"
    folder.mkdir()
    write_colour_npz(folder / "mine.npz")
    Path("mine.npz").write_text("a file of the same name in the working folder")
    (folder / "space.yaml").write_text("base: {dataset: {name: npz, path: mine.npz}}")
    assert tailorbench("plan", "my études/space.yaml").exit_code == 0
