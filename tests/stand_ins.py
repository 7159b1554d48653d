"""Small made-up files in the formats of the real data sets."""

import gzip
import json
import struct

import numpy as np

IDX_NAMES = ["train-images-idx3-ubyte", "train-labels-idx1-ubyte", "t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte"]


def images(count, shape):
    return np.random.default_rng(count).integers(256, size=(count, *shape), dtype=np.uint8)


def labels(count):
    return (np.arange(count) % 10).astype(np.uint8)


def write_idx(folder, side=8, train=2400):
    folder.mkdir(parents=True)
    arrays = images(train, (side, side)), labels(train), images(30, (side, side)), labels(30)
    for name, array in zip(IDX_NAMES, arrays, strict=True):
        header = struct.pack(f">3sB{array.ndim}I", b"\0\0\x08", array.ndim, *array.shape)
        (folder / f"{name}.gz").write_bytes(gzip.compress(header + array.tobytes(), compresslevel=1))


def write_colour_npz(path):
    np.savez(path, x_train=images(240, (8, 8, 3)), y_train=labels(240), x_test=images(30, (8, 8, 3)), y_test=labels(30))


def write_sentences(path):
    path.parent.mkdir(exist_ok=True)
    words = ["good", "fine", "tasty", "quick", "bad", "slow", "cold", "rude"]
    path.write_text("".join(f"The {words[i % 8]} {path.stem}, number {i}.\t{int(i % 8 < 4)}\n" for i in range(1000)))


def write_stays(path):
    path.parent.mkdir(exist_ok=True)
    codes = "admission_type_id,discharge_disposition_id,admission_source_id,diag_1,diag_2,diag_3"
    lines = [f"encounter_id,patient_nbr,{codes},time_in_hospital,readmitted"]
    lines += [f"{i},{i // 2},{i % 3},{i % 4},1,250,?,V5,{i % 9},{['NO', '>30', '<30'][i % 3]}" for i in range(2400)]
    path.write_bytes(gzip.compress("\n".join(lines).encode()))


def write_distilbert(folder):
    """A tiny one's configuration and vocabulary, without weights."""
    folder.mkdir(parents=True)
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "the", "good", "fine", "tasty", "quick", "bad", "slow", "."]
    sizes = {"vocab_size": len(words), "dim": 8, "hidden_dim": 8, "n_heads": 2, "n_layers": 1}
    (folder / "config.json").write_text(json.dumps({"model_type": "distilbert", **sizes}))
    (folder / "model.safetensors").touch()
    (folder / "vocab.txt").write_text("\n".join(words))


def write_stand_ins(folder):
    """A data folder for the shipped spaces, with `colour.npz` in place of CIFAR-10."""
    for name in ("MNIST", "FashionMNIST"):
        write_idx(folder / name / "raw")
    write_colour_npz(folder / "colour.npz")
    for source in ("yelp", "amazon_cells"):
        write_sentences(folder / "sentiment" / f"{source}_labelled.txt")
    write_colour_npz(folder / "cifar10_subset.npz")
    write_distilbert(folder / "distilbert" / "distilbert-base-uncased")
    write_stays(folder / "diabetes" / "diabetic_data.csv.gz")
    return folder
