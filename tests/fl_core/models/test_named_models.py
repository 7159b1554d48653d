"""torchvision's and Hugging Face's models, with weights from files that the tests write."""

import shutil
from argparse import Namespace

import numpy as np
import pytest
import tokenizers
import torch
import transformers
from safetensors.torch import load_file, save_file
from torchvision.models import squeezenet1_1

from fl_core import InputError, Samples, Settings, run_trial
from fl_core.material.data.base import Files
from fl_core.material.models.huggingface import HuggingFace
from fl_core.training.setup import build_network, load_data, load_model_files
from orchestrator.space.plan import Planner
from orchestrator.space.space import load_space
from tests.stand_ins import write_stand_ins

pytestmark = pytest.mark.long

BERT = "distilbert/distilbert-base-uncased"
SENTENCES = {"name": "text", "path": "sentiment/yelp_labelled.txt", "columns": ["text", "y"], "text": "text"}
SENTENCES |= {"label": "y", "tokenizer": BERT, "length": 12}
BRIEF = {"clients": 3, "byzantine": 1, "rounds": 2, "batch_size": 8, "defense": "comed", "attack": "sign_flip"}
SQUEEZENET = {"name": "torchvision", "architecture": "squeezenet1_1", "resize": 32}
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "the", "good", "fine", "tasty", "quick", "bad", "slow", "."]
STANCES = ["against", "neutral", "pro"]
OPINIONS = {"name": "text", "path": "stances.csv", "text": "text", "label": "y", "tokenizer": "classifier", "length": 4}
CLASSIFIER = {"name": "huggingface", "source": "classifier"}
COLOUR = {"name": "npz", "path": "colour.npz"}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = write_stand_ins(tmp_path_factory.mktemp("data"))
    torch.save(weights := squeezenet1_1().state_dict(), folder / "squeezenet.pth")
    (folder / "squeezenet").mkdir()
    save_file(weights, folder / "squeezenet" / "model.safetensors")
    (folder / "damaged.pth").write_text("no weights")
    small = {"vocab_size": 13, "n_embd": 8, "n_head": 2, "n_layer": 1, "bos_token_id": 2, "eos_token_id": 3}
    transformers.GPT2LMHeadModel(transformers.GPT2Config(**small)).save_pretrained(folder / "gpt")
    sizes = {"vocab_size": 13, "hidden_size": 8, "num_attention_heads": 2, "num_hidden_layers": 1}
    transformers.BertModel(transformers.BertConfig(**sizes)).save_pretrained(folder / "bert")
    resnet = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[4], depths=[1], num_labels=3)
    transformers.ResNetForImageClassification(resnet).save_pretrained(folder / "resnet")
    (folder / "stances.csv").write_text("text,y\n" + "bad,against\nfine,neutral\ngood,pro\n" * 10)
    write_classifier(folder / "classifier", STANCES)
    for name, words in (("same_size", WORDS[:5] + WORDS[:4:-1]), ("small", WORDS[:8])):
        write_tokenizer(folder / name, words)
    torch.save(squeezenet1_1(), folder / "pickled.pth")
    torch.save({"model": weights, "ema": weights}, folder / "two.pth")
    return folder


def write_tokenizer(folder, words=WORDS):
    transformers.BertTokenizerFast(vocab={word: number for number, word in enumerate(words)}).save_pretrained(folder)


def write_classifier(folder, labels, order=(0, 1, 2), **config):
    """The same classifier of the three stances, with its outputs in this `order` under these `labels`."""
    torch.manual_seed(0)
    sizes = {
        "vocab_size": 13,
        "hidden_size": 8,
        "num_attention_heads": 2,
        "num_hidden_layers": 1,
        "intermediate_size": 8,
    }
    config = transformers.BertConfig(**sizes, initializer_range=0.5, id2label=dict(enumerate(labels)), **config)
    module = transformers.BertForSequenceClassification(config)
    module.classifier.weight.data = module.classifier.weight.data[list(order)]
    module.save_pretrained(folder)
    write_tokenizer(folder)
    return str(folder)


def network_of(data, model, **settings):
    settings, files = Settings.parse({"model": model, **settings}), Files(data)
    return build_network(settings, load_data(settings, files), torch.device("cpu"), load_model_files(settings, files))


def names(network):
    return [segment.name for segment in network.layout]


@pytest.mark.parametrize("weights", ["squeezenet.pth", "squeezenet"])
def test_pretrained_weights_load_and_frozen_ones_stay(weights, data):
    model = SQUEEZENET | {"weights": weights, "train": ["classifier", "features.12"], "freeze": "expand*"}
    trained = run_trial(BRIEF | {"model": model, "dataset": COLOUR}, data_dir=data).model().state_dict()
    given = torch.load(data / "squeezenet.pth")
    changed = [name for name in given if not torch.equal(given[name], trained[name])]
    assert changed == [
        f"{part}.{kind}" for part in ("features.12.squeeze", "classifier.1") for kind in ("weight", "bias")
    ]
    squeezenet1_1(num_classes=10).load_state_dict(trained)


def test_a_frozen_batch_norm_keeps_its_statistics(data):
    model = {"name": "huggingface", "source": "resnet", "freeze": "embedder"}
    statistics = [name for name in names(network_of(data, model)) if name.endswith("running_var")]
    assert statistics and not [name for name in statistics if "embedder" in name]
    trained = run_trial(BRIEF | {"model": model}, data_dir=data).model().state_dict()
    assert [name for name in trained if name.endswith("running_var") and (trained[name] != 1).any()] == statistics


@pytest.mark.parametrize(("freeze", "head"), [([], ["weight", "bias"]), (["classifier"], [])])
def test_an_update_is_the_adapters_and_the_new_head(freeze, head, data):
    model = {"name": "huggingface", "source": "bert", "lora": 2, "lora_targets": "query", "freeze": freeze}
    layout = network_of(data, model, dataset=SENTENCES).layout
    assert [each.shape for each in layout if "lora_" in each.name] == [(2, 8), (8, 2)]
    assert [each.name.rpartition(".")[2] for each in layout if "lora_" not in each.name] == head


def test_padding_changes_no_answer(data):
    model = {"name": "huggingface", "source": "bert", "lora": 2}
    trained = run_trial(BRIEF | {"model": model, "dataset": SENTENCES}, data_dir=data).model()
    short, padded = (trained(torch.tensor([[2, 5, 6, 3, *[0] * count]])).logits for count in (0, 8))
    torch.testing.assert_close(short, padded, atol=1e-7, rtol=0)


@pytest.mark.parametrize("options", [{}, {"lora": 2}, {"pretrained": False}], ids=str)
def test_a_language_model_learns_and_repeats(options, data):
    settings = BRIEF | {"dataset": SENTENCES, "task": "next_token", "eval_every": 1, "lr": 0.5}
    settings |= {"model": {"name": "huggingface", "source": "gpt", **options}}
    first, second = (run_trial(settings, data_dir=data).rounds for _ in range(2))
    assert first == second and first[1]["test_loss"] < first[0]["test_loss"]


def test_a_fitting_head_learns_beside_the_adapters(data):
    network = network_of(data, CLASSIFIER | {"lora": 2}, dataset=OPINIONS)
    assert [each.shape for each in network.layout if "lora_" not in each.name] == [(3, 8), (3,)]
    assert network.corrections == {"lora_head"}
    assert not network_of(data, CLASSIFIER | {"lora": 2, "freeze": "classifier"}, dataset=OPINIONS).corrections
    assert not network_of(data, {"name": "huggingface", "source": "bert", "lora": 2}, dataset=SENTENCES).corrections


@pytest.mark.parametrize(
    ("labels", "config", "options"),
    [
        (["pro", "against", "neutral"], {}, {}),
        (["PRO", "Against ", "none"], {}, {}),
        (["LABEL_0", "LABEL_1", "LABEL_2"], {"label2id": {"against": 1, "neutral": 2, "pro": 0}}, {}),
        (["LABEL_0", "LABEL_1", "LABEL_2"], {}, {"labels": ["pro", "against", "neutral"]}),
        (["yes", "no", "maybe"], {}, {"labels": ["pro", "against", "neutral"]}),
    ],
)
def test_a_heads_outputs_are_matched_to_the_classes_by_name(labels, config, options, data, tmp_path):
    source = write_classifier(tmp_path, labels, order=(2, 0, 1), **config)
    twin, network = (
        network_of(data, CLASSIFIER | each, dataset=OPINIONS) for each in ({}, {"source": source, **options})
    )
    assert torch.equal(network.initial, twin.initial)
    assert (network.corrections, twin.corrections) == ({"label_order"}, set())


def test_a_head_whose_names_say_nothing_about_the_classes_is_refused(data, tmp_path):
    source = write_classifier(tmp_path, ["yes", "no", "maybe"])
    with pytest.raises(InputError, match="outputs yes, no, maybe, and the data the classes against, neutral, pro"):
        network_of(data, CLASSIFIER | {"source": source}, dataset=OPINIONS)


@pytest.mark.parametrize("prefix", ["module.", "_orig_mod.", "model.net."])
@pytest.mark.parametrize("source", ["classifier", "bert"])
def test_a_wrapped_transformers_weights_load(source, prefix, data, tmp_path):
    path = shutil.copytree(data / source, tmp_path / "wrapped") / "model.safetensors"
    save_file({prefix + name: value.clone() for name, value in load_file(path).items()}, path, {"format": "pt"})
    twin, network = (
        network_of(data, CLASSIFIER | {"source": each}, dataset=OPINIONS) for each in (source, str(path.parent))
    )
    body = slice(-(8 + 1) * 3 if source == "bert" else None)  # without its new head
    assert torch.equal(network.initial[body], twin.initial[body])


def renamed(weights, old, new):
    return {name.replace(old, new, 1): value for name, value in weights.items()}


SAVED = {
    "DataParallel": lambda weights: renamed(weights, "", "module."),
    "a compiled part": lambda weights: renamed(weights, "features.", "features._orig_mod."),
    "Lightning": lambda weights: {"state_dict": renamed(weights, "", "model.") | {"loss.weight": torch.ones(9)}},
    "a loop's": lambda weights: {"model_state_dict": weights, "epoch": 3, "args": Namespace(), "best": torch.ones(1)},
}


@pytest.mark.parametrize("form", SAVED)
def test_weights_load_from_a_wrapped_model_or_a_checkpoint(form, data, tmp_path):
    torch.save(SAVED[form](weights := torch.load(data / "squeezenet.pth")), path := tmp_path / "last.ckpt")
    module = network_of(data, SQUEEZENET | {"weights": str(path)}, dataset=COLOUR).module
    assert all(torch.equal(value, weights[f"features.{name}"]) for name, value in module.features.state_dict().items())


def test_a_checkpoints_own_order_of_classes_is_heeded(data, tmp_path):
    weights = squeezenet1_1(num_classes=10).state_dict()
    torch.save({"model": weights, "class_to_idx": {str(each): 9 - each for each in range(10)}}, tmp_path / "own.pt")
    module = network_of(data, SQUEEZENET | {"weights": str(tmp_path / "own.pt")}, dataset=COLOUR).module
    assert torch.equal(module.classifier[1].weight, weights["classifier.1.weight"].flip(0))


class Checkpointed(HuggingFace):
    reentrant: bool

    def build_for(self, problem):
        module = super().build_for(problem)
        module.gradient_checkpointing_enable({"use_reentrant": self.reentrant})
        return module


@pytest.mark.parametrize("reentrant", [True, False])
def test_gradient_checkpointing_changes_no_gradient(reentrant, data):
    rows = []
    for model in (CLASSIFIER, Checkpointed(source="classifier", reentrant=reentrant)):
        network = network_of(data, model, dataset=OPINIONS)
        rows.append(torch.empty_like(network.initial)[None])
        batch = Samples(torch.tensor([[2, 6, 3, 0], [2, 10, 3, 0]]), torch.tensor([2, 0]))
        network.write_gradients(1.5 * network.initial, batch, np.random.default_rng, rows[-1])
    assert network.corrections == {"own_parameters"}
    torch.testing.assert_close(*rows)


@pytest.mark.parametrize(("source", "task"), [("bert", "classification"), ("gpt", "next_token")])
def test_padding_in_front_is_as_good_as_behind(source, task, data, tmp_path):
    ids, y, losses = np.random.default_rng(0).integers(1, 13, (24, 4)), np.arange(24) % 2, []
    for sides in ((0, 3), (3, 0)):
        x = np.pad(ids, ((0, 0), sides))
        np.savez(path := tmp_path / f"{sides[0]}.npz", x_train=x, y_train=y, x_test=x, y_test=y)
        dataset = {"name": "npz", "path": str(path), "tokens": True, "padding": 0, "vocabulary": 13}
        network = network_of(data, {"name": "huggingface", "source": source}, dataset=dataset, task=task)
        losses.append(network.loss(5 * network.initial, Samples(torch.tensor(x), torch.tensor(y))))
        assert network.corrections == ({"padding"} if sides[0] else set())
    assert losses[0] == pytest.approx(losses[1], rel=1e-5)


@pytest.mark.parametrize("marks", [{}, {"pad_token": "<end>"}], ids=str)
@pytest.mark.parametrize("used", [3, 12])
def test_the_end_of_a_text_is_learnt_and_scored_without_a_padding_token(marks, used, data, tmp_path):
    words = ["<end>", *"abcdefghijkl"]
    inner = tokenizers.Tokenizer(tokenizers.models.WordLevel({word: number for number, word in enumerate(words)}))
    inner.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    transformers.PreTrainedTokenizerFast(tokenizer_object=inner, eos_token="<end>", **marks).save_pretrained(tmp_path)
    (tmp_path / "notes.txt").write_text(" ".join([*words[1 : used + 1], "<end> "]) * 21)
    text = {"name": "text", "path": str(tmp_path / "notes.txt"), "tokenizer": str(tmp_path), "length": 15}
    settings = {"dataset": text, "task": "next_token"}
    network = network_of(data, {"name": "huggingface", "source": "gpt"}, **settings)
    loaded = load_data(Settings.parse(settings), Files(data))
    targets = network.answers(network.initial, Samples.sharing(loaded.x_train, loaded.y_train)).targets
    assert set(targets.tolist()) == set(range(used + 1)) and loaded.corrections == {"end_of_text"}


def test_the_weights_are_part_of_the_run_id(data, tmp_path):
    space = load_space({"base": {"model": SQUEEZENET | {"weights": str(tmp_path / "own.safetensors")}}})
    ids = []
    weights = torch.load(data / "squeezenet.pth")
    for bias in (1, 2, 1):
        weights["classifier.1.bias"].fill_(bias)
        save_file(weights, tmp_path / "own.safetensors")
        ids += [cell.run_id for cell in Planner.for_space(space, data).cells(space)]
    assert ids[0] == ids[2] != ids[1]


@pytest.mark.parametrize(
    ("model", "settings", "reason"),
    [
        (SQUEEZENET | {"architecture": "resnet81"}, {}, "resnet18"),
        (SQUEEZENET | {"weights": "IMAGENET"}, {}, "IMAGENET1K_V1"),
        (SQUEEZENET | {"weights": "DEFAULT"}, {}, "Pass --download"),
        (SQUEEZENET | {"weights": "damaged.pth"}, {}, "cannot be read"),
        (SQUEEZENET | {"weights": "squeezenet.pth", "architecture": "squeezenet1_0"}, {}, "not those of"),
        (SQUEEZENET | {"weights": "pickled.pth"}, {}, "pickled torchvision.*save only a state_dict"),
        (SQUEEZENET | {"weights": "two.pth"}, {}, "several models, under 'model.' and 'ema.'"),
        (CLASSIFIER, {"dataset": OPINIONS | {"tokenizer": "same_size"}}, "id 5 is its token 'the', and the data's '.'"),
        (CLASSIFIER, {"dataset": OPINIONS | {"tokenizer": "characters"}}, "made from its own texts"),
        (CLASSIFIER | {"source": "bert"}, {"dataset": OPINIONS | {"tokenizer": "small"}}, "13 tokens and the data 8"),
        (CLASSIFIER, {"dataset": OPINIONS | {"tokenizer": "small"}}, "13 tokens and the data 8"),
        (CLASSIFIER | {"labels": ["pro"]}, {"dataset": OPINIONS}, "each of the data's classes once"),
        (SQUEEZENET | {"freeze": "layer1"}, {}, "'layer1' names no part. It has features.0"),
        (SQUEEZENET | {"lora_targets": "features"}, {}, "give lora"),
        ({"name": "huggingface", "source": "nobody/nothing"}, {}, "Pass --download"),
        ({"name": "huggingface", "source": "bert"}, {}, "cannot be loaded for ImageClassification"),
        ({"name": "huggingface", "source": "bert"}, {"dataset": SENTENCES | {"tokenizer": "words"}}, "that tokenizer"),
        ({"name": "huggingface", "source": "bert"}, {"dataset": SENTENCES, "task": "next_token"}, "reads ahead"),
        ("mlp", {"dataset": SENTENCES}, "token ids"),
    ],
)
def test_what_cannot_work_is_named(model, settings, reason, data, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(data))
    with pytest.raises(InputError, match=reason):
        network_of(data, model, **settings)


@pytest.mark.hub
@pytest.mark.slow
def test_distilbert_from_the_hub_learns_through_its_adapters(data, tmp_path):
    sentences = SENTENCES | {"path": str(data / SENTENCES["path"]), "test_fraction": 0.02, "length": 4}
    model = {"name": "huggingface", "source": BERT, "lora": 4, "freeze": ["pre_classifier", "classifier"]}
    settings = {"dataset": sentences, "model": model, "clients": 1, "byzantine": 0, "client_optimizer": "adam"}
    brief = {"rounds": 1, "local_steps": 20, "batch_size": 8, "lr": 0.001}
    result = run_trial(settings | brief, data_dir=tmp_path, download=True)
    assert sum(each.numel() for each in result.model().parameters() if each.requires_grad) == 6 * 4 * (
        4 * (768 + 768) + 2 * (768 + 3072)
    )
    assert result.final_accuracy > 0.9
