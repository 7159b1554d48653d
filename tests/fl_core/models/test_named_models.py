"""torchvision's and Hugging Face's models, with weights from files that the tests write."""

import pytest
import torch
import transformers
from safetensors.torch import save_file
from torchvision.models import squeezenet1_1

from fl_core import InputError, Settings, run_trial
from fl_core.material.data.base import Files
from fl_core.training.setup import build_network, load_data, load_model_files
from orchestrator.space.plan import Planner
from orchestrator.space.space import load_space
from tests.stand_ins import write_stand_ins

BERT = "distilbert/distilbert-base-uncased"
SENTENCES = {"name": "text", "path": "sentiment/yelp_labelled.txt", "columns": ["text", "y"], "text": "text"}
SENTENCES |= {"label": "y", "tokenizer": BERT, "length": 12}
BRIEF = {"clients": 3, "byzantine": 1, "rounds": 2, "batch_size": 8, "defense": "comed", "attack": "sign_flip"}
SQUEEZENET = {"name": "torchvision", "architecture": "squeezenet1_1", "resize": 32}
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
    return folder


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


def test_the_weights_are_part_of_the_run_id(data, tmp_path):
    space = load_space({"base": {"model": SQUEEZENET | {"weights": str(tmp_path / "own.pth")}}})
    ids = []
    for content in (b"one", b"two", b"one"):
        (tmp_path / "own.pth").write_bytes(content)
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
