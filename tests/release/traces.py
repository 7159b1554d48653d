"""A short trial for every piece, for each of its named forms, and for each setting."""

import json

import numpy as np
from PIL import Image

from fl_core import run_trial
from tests.release.surface import built_in_pieces, words_of
from tests.stand_ins import write_stand_ins

BASE = {"model": {"name": "mlp", "hidden": [8]}, "rounds": 6, "eval_every": 2, "batch_size": 10, "lr": 0.1}
ATTACKED = {"defense": "comed", "attack": {"name": "reverse", "epsilon": 2}, "mu": 0.5}

BERT = "distilbert/distilbert-base-uncased"  # a tiny stand-in of that name lies in the data folder
TEXT = {"name": "text", "path": "sites.csv", "label": "y", "text": "x", "tokenizer": "characters", "length": 4}
REGRESSION = {"task": "regression", "dataset": {"name": "table", "path": "sites.csv", "label": "x"}}
LANGUAGE = {
    "task": "next_token",
    "dataset": TEXT,
    "model": {"name": "huggingface", "source": "gpt", "pretrained": False},
}

REQUIRED_OPTIONS = {
    "attack:reverse": {"epsilon": 2},
    "dataset:images": {"path": "pictures"},
    "dataset:leaf": {"path": "users.json"},
    "dataset:npz": {"path": "colour.npz"},
    "dataset:table": {"path": "sites.csv", "label": "y", "client_column": "site"},
    "dataset:text": {"path": "sites.csv", "label": "y", "text": "x", "tokenizer": "characters", "length": 4},
    "defense:centered_clipping": {"radius": 0.5},
    "defense:fldetector": {"start": 1, "window": 2},
    "lr_schedule:inverse_time": {"scale": 2},
    "schedule:window": {"start": 2, "stop": 4},
    "lr_schedule:step": {"every": 2},
    "model:huggingface": {"source": BERT, "pretrained": False},
    "model:torchvision": {"architecture": "squeezenet1_1", "resize": 32},
    "partition:dirichlet": {"alpha": 0.5},
    "partition:similarity": {"share": 0.3},
    "pre:clip": {"radius": 0.5},
}
"""Also those without which a piece would do nothing in so small a trial."""

SETTINGS_NEEDED = {
    "attack:missing_classes": {"public_classes": [0, 1, 2]},
    "trigger:feature": {"dataset": {"name": "table", **REQUIRED_OPTIONS["dataset:table"]}},
    "trigger:word": {"dataset": {"name": "table", "path": "sites.csv", "label": "y", "text": "kind"}},
    "metric:attack_success_rate": {"attack": "backdoor"},
    "metric:backdoor_lifespan": {"attack": "backdoor", "schedule": {"name": "window", "stop": 3}},
    **{f"metric:{name}": REGRESSION for name in ("mae", "r2", "rmse")},
    "dataset:text": {"model": LANGUAGE["model"], "clients": 3},
    "task:regression": REGRESSION,
    "task:next_token": LANGUAGE,
    "model:huggingface": {"dataset": TEXT, "clients": 3},
    "model:torchvision": {"clients": 2, "byzantine": 0, "rounds": 2},
    "model:resnet18": {"dataset": {"name": "npz", "path": "colour.npz"}, "clients": 2, "byzantine": 0, "rounds": 2}
    | {"lr": 0.001},
    "partition:column": {"dataset": {"name": "table", **REQUIRED_OPTIONS["dataset:table"]}},
}
UNTRACED = {"dataset:cifar10"}  # torchvision checks its MD5 sums, so no file can stand in

SETTINGS = [
    {"seed": 3},
    {"clients": 9, "byzantine": 3},
    {"defense": "trimmed_mean", "assumed_byzantine": 4},
    {"clients_per_round": 7},
    {"clients_per_round": 7, "defense": "gaa", "attack": "mimic"},
    {"visible_honest": 3},
    {"validation_fraction": 0.2},
    {"local_steps": 3},
    {"local_steps": 2, "defense": "robust_tailor", "attack": "label_flip"},
    {"client_momentum": 0.5},
    {"client_momentum": 0.5, "attack": "label_flip", "schedule": {"name": "randomized", "period": 2}},
    {"server_momentum": 0.5},
    {"server_momentum": 0.5, "defense": "gaa"},
    {"weight_decay": 0.1},
    {"weight_decay": 0.1, "defense": "fltrust"},
    {"augment": True},
    {"local_epochs": 1},
    {"local_steps": 3, "client_optimizer": {"name": "sgd", "momentum": 0.5, "proximal": 1, "clip": 0.5}},
    {"server_lr": 2},
    {"clients_per_round": 4, "assumed_byzantine": "auto"},
    {"weighting": "samples", "max_samples": 130, "partition": {"name": "dirichlet", "alpha": 1}, "mu": 0},
    {"defense": "fltrust", "public_fraction": 0.2},
    {"defense": "fltrust", "public_size": 7},
    {"defense": "fltrust", "public_donors": "byzantine"},
    {"defense": "fltrust", "public_classes": [1, 2]},
    {"defense": "fltrust", "public_dataset": "mnist"},
    {"defense": "fltrust", "public_poison": "flip"},
    {"defense": "fltrust", "public_poison": "random", "public_poison_share": 0.5},
    {"defense": "guided_tailor", "attack": "tuned"},
]


def trials():
    """Settings by name. A piece with required options needs an entry above."""
    found = {json.dumps(settings): BASE | ATTACKED | settings for settings in SETTINGS}
    for name, piece in built_in_pieces().items():
        if name in UNTRACED:
            continue
        forms = {name: {}}
        for key, field in piece.model_fields.items() if piece.kind != "dataset" else ():  # those need other files
            forms |= {f"{name}({key}={word})": {key: word} for word in words_of(field) if word != field.default}
        for label, form in forms.items():
            spec = {"name": piece.name, **REQUIRED_OPTIONS.get(name, {}), **form}
            found[label] = BASE | _using(piece.kind, spec) | SETTINGS_NEEDED.get(name, {})
    return found


def _using(kind, spec):
    if kind == "metric":
        return {"metrics": [spec]}
    if kind == "pre":
        return ATTACKED | {"defense": {"name": "comed", "pre": [spec]}}
    if kind in ("trigger", "delivery"):
        return ATTACKED | {"attack": {"name": "backdoor", kind: spec}}
    return (ATTACKED if kind in ("defense", "attack", "schedule") else {}) | {kind: spec}


def write_data(folder):
    write_stand_ins(folder)
    (folder / "gpt").mkdir()
    (folder / "gpt" / "config.json").write_text('{"model_type": "gpt2", "n_embd": 8, "n_head": 2, "n_layer": 1}')
    x = np.random.default_rng(0).normal(size=240).round(5)
    lines = [f"{row % 12},{value},{'abc'[row % 3]},{int(value > 0)}" for row, value in enumerate(x)]
    (folder / "sites.csv").write_text("\n".join(["site,x,kind,y", *lines]))
    users = {f"user {n}": {"x": x[n::12, None].tolist(), "y": (x[n::12] > 0).tolist()} for n in range(12)}
    (folder / "users.json").write_text(json.dumps({"user_data": users}))
    for row, value in enumerate(x):
        (place := folder / "pictures" / f"{value > 0}").mkdir(parents=True, exist_ok=True)
        Image.new("L", (2, 2), int(128 + 30 * value)).save(place / f"{row}.png")
    return folder


def trace(settings, data):
    """The test loss at each evaluation."""
    losses = [row["test_loss"] for row in run_trial(settings, data_dir=data).rounds]
    return [loss and float(f"{loss:.7g}") for loss in losses]
