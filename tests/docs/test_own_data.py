"""Every example of the page on own data is trained, on made-up files."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from fl_core import run_trial
from orchestrator.space.document import parse_document
from tests.manual import blocks
from tests.stand_ins import write_stand_ins

EXAMPLES = [parse_document(block, "the block") for block in blocks("own-data.md", "yaml")]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder, row = write_stand_ins(tmp_path_factory.mktemp("data")), np.arange(240)
    stays = {
        "patient": row // 2,
        "hospital": row // 30,
        "age": row % 50,
        "days": row % 50 / 9,
        "outcome": row % 50 > 24,
    }
    pd.DataFrame(stays).to_csv(folder / "stays.csv", index=False)
    orders = {"price": [f"USD {n % 70}" for n in row], "shop": row % 4, "day": [f"0{n % 9 + 1}/02/2024" for n in row]}
    orders["fate"] = ["lost", *np.where(row % 70 > 30, "returned", "kept")[1:]]
    pd.DataFrame(orders).to_excel(folder / "orders.xlsx", sheet_name="Orders", index=False)
    for n in range(40):
        (place := folder / "pets" / ("cat", "dog")[n % 2]).mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (20 + n, 30), (200 * (n % 2), n, 0)).save(place / f"{n}.jpg")
    users = {f"writer {n}": {"x": [[k % 2] * 784 for k in range(5)], "y": [0, 1, 0, 1, 0]} for n in range(12)}
    (folder / "femnist").mkdir()
    (folder / "femnist" / "all_data_0.json").write_text(json.dumps({"user_data": users}))
    (folder / "reviews").mkdir()
    for shop in "abc":
        (folder / "reviews" / f"{shop}.csv").write_text("review,stars\n" + "good,5\nbad,1\n" * 5)
    (folder / "book.txt").write_text("good bad " * 200)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        exec(*blocks("own-data.md", "python"), {})
    return folder


def write_model(folder):
    """A tiny one in a folder with the hub's name, which wins over the hub."""
    transformers = pytest.importorskip("transformers")
    if "gpt" in folder.name:
        config = transformers.GPT2Config(vocab_size=7, n_embd=8, n_head=2, n_layer=1)
    else:
        config = transformers.DistilBertConfig(vocab_size=7, dim=8, hidden_dim=8, n_heads=2, n_layers=1)
    config.initializer_range = 0.3
    torch.manual_seed(0)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    (folder / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\ngood\nbad\n")
    (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "BertTokenizer"}')


@pytest.mark.parametrize("settings", EXAMPLES, ids=lambda settings: settings["dataset"]["path"])
def test_the_example_trains(settings, data):
    if tokenizer := settings["dataset"].get("tokenizer"):
        write_model(data / tokenizer)
    first, *_, last = run_trial(settings | {"rounds": 3, "eval_every": 1, "batch_size": 8}, data_dir=data).rounds
    assert last["test_loss"] < first["test_loss"]
