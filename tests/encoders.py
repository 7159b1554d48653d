"""Tiny encoders with random weights, and sentences for them."""

import json

import numpy as np
import pandas as pd
import torch

WORDS = [*(f"word{number}" for number in range(40)), "cf", "zebra"]
_SIZES = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}


def sentences(count, seed=0, classes=3):
    """Each class has four words of its own, and all share the rest."""
    rng, labels = np.random.default_rng(seed), np.arange(count) % classes
    numbers = (
        [*(4 * label + rng.integers(4, size=3)), *rng.integers(4 * classes, 40, rng.integers(1, 5))] for label in labels
    )
    texts = [" ".join(WORDS[number] for number in each) for each in numbers]
    return pd.DataFrame({"text": texts, "category": [f"intent_{label}" for label in labels]})


def write_text_encoder(folder):
    from transformers import BertConfig, BertModel

    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    with torch.random.fork_rng():
        torch.manual_seed(0)
        BertModel(BertConfig(vocab_size=len(tokens), max_position_embeddings=32, **_SIZES)).save_pretrained(folder)
    (folder / "vocab.txt").write_text("\n".join(tokens))


def write_picture_encoder(folder, seed=0):
    from transformers import ViTConfig, ViTModel

    with torch.random.fork_rng():
        torch.manual_seed(seed)
        config = ViTConfig(image_size=16, patch_size=4, initializer_range=0.2, **_SIZES)
        ViTModel(config, add_pooling_layer=False).save_pretrained(folder)
    preparation = {"size": {"height": 16, "width": 16}, "image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    (folder / "preprocessor_config.json").write_text(json.dumps(preparation))
