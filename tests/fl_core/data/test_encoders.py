"""Texts and pictures through a frozen encoder. The encoders are tiny ones with random weights."""

import resource
import signal

import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn.functional import cosine_similarity

from fl_core import Files, InputError, Settings, run_trial
from fl_core.material.data.embedded import marked
from fl_core.material.data.encoding.encoders import Encoder
from fl_core.training.setup import fitted, load_data
from orchestrator.space.plan import Planner
from orchestrator.space.space import load_space
from tests.encoders import WORDS, sentences, write_picture_encoder, write_text_encoder

pytestmark = pytest.mark.long
TEXT = {"name": "text", "path": "texts.csv", "text": "text", "label": "category", "encoder": "bert"}
PICTURES = {"name": "npz", "path": "pictures.npz", "encoder": "vit"}
TRAINING = {"model": "logreg", "clients": 6, "rounds": 150, "eval_every": 150, "lr": 0.3, "batch_size": 20}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("encoded")
    write_text_encoder(folder / "bert")
    write_picture_encoder(folder / "vit")
    sentences(300).to_csv(folder / "texts.csv", index=False)
    y = np.arange(300) % 3
    x = (np.random.default_rng(0).integers(60, size=(300, 16, 16, 3)) + 120 * np.eye(3)[y, None, None]).astype(np.uint8)
    np.savez(folder / "pictures.npz", x_train=x[:240], y_train=y[:240], x_test=x[240:], y_test=y[240:])
    return folder


@pytest.fixture
def embedded(monkeypatch):
    """How many samples have gone through a model."""
    counts, vectors = [], Encoder._vectors
    monkeypatch.setattr(Encoder, "_vectors", lambda self, batch: counts.append(len(batch)) or vectors(self, batch))
    return counts


def load(folder, dataset, **settings):
    parsed = Settings.parse({"dataset": dataset, **settings})
    return fitted(parsed, load_data(parsed, Files(folder)))


def mean_pooled(folder, text):
    from transformers import AutoModel, AutoTokenizer

    tokens = AutoTokenizer.from_pretrained(folder)(text, return_tensors="pt")
    return AutoModel.from_pretrained(folder).eval()(**tokens).last_hidden_state.mean(dim=1).detach()


def test_a_text_becomes_the_mean_of_its_tokens_whatever_shares_its_batch(folder):
    sentences(30, seed=1).to_csv(folder / "held_out.csv", index=False)
    data = load(folder, TEXT | {"test_path": "held_out.csv"})
    for row in (0, 7):
        theirs = mean_pooled(folder / "bert", sentences(30, seed=1)["text"][row])
        assert cosine_similarity(theirs, torch.from_numpy(data.x_test[[row]])) > 0.99999
    assert np.square(data.x_train).mean(axis=1) == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize(
    ("dataset", "trigger"),
    [(TEXT, "word"), (PICTURES, {"name": "patch", "size": 8}), (PICTURES, {"name": "blended", "opacity": 0.5})],
)
def test_it_learns_and_a_backdoor_on_the_raw_samples_works(folder, dataset, trigger):
    settings = TRAINING | {"dataset": dataset, "attack": {"name": "backdoor", "trigger": trigger}}
    attacked, oracle = (run_trial(settings | {"defense": name}, data_dir=folder) for name in ("mean", "oracle"))
    assert oracle.final_accuracy > 0.9
    assert attacked.history("attack_success_rate")[150] > oracle.history("attack_success_rate")[150] + 0.3


def test_a_triggered_sample_is_the_encoders_vector_of_the_marked_text(folder):
    sentences(30, seed=1).to_csv(folder / "held_out.csv", index=False)
    attack = {"name": "backdoor", "trigger": {"name": "word", "word": WORDS[-1]}}
    data = load(folder, TEXT | {"test_path": "held_out.csv"}, attack=attack)
    (table,) = data.embedded_triggers.values()
    theirs = mean_pooled(folder / "bert", f"{WORDS[-1]} {sentences(30, seed=1)['text'][4]}")
    assert cosine_similarity(theirs, marked(torch.from_numpy(data.x_test[[4]]), table)) > 0.99999


@pytest.mark.parametrize(
    ("dataset", "attack"),
    [(TEXT, {"name": "backdoor", "trigger": "feature"}), (TEXT, "badnets"), (PICTURES, "dba"), (PICTURES, "a3fl")],
)
def test_a_trigger_that_cannot_go_on_the_raw_samples_is_refused(folder, dataset, attack):
    with pytest.raises(InputError, match="cannot go on the raw samples"):
        run_trial(TRAINING | {"dataset": dataset, "attack": attack, "byzantine": 4}, data_dir=folder)


def test_pictures_give_the_same_vectors_from_a_folder_and_from_arrays_of_any_range(folder, tmp_path):
    arrays = dict(np.load(folder / "pictures.npz"))
    np.savez(tmp_path / "unit.npz", **arrays | {key: arrays[key] / 255 for key in ("x_train", "x_test")})
    for half in ("train", "test"):
        for row, (x, y) in enumerate(zip(arrays[f"x_{half}"][:3], arrays[f"y_{half}"], strict=False)):
            (tmp_path / "all" / half / str(y)).mkdir(parents=True)
            Image.fromarray(x).save(tmp_path / "all" / half / str(y) / f"{row}.png")
    plain = load(folder, PICTURES).x_test[:3]
    for other in ({"path": str(tmp_path / "unit.npz")}, {"name": "images", "path": str(tmp_path / "all")}):
        assert load(folder, PICTURES | other).x_test[:3] == pytest.approx(plain, abs=1e-4)


def test_built_in_pictures_take_an_encoder_at_any_size(folder):
    assert load(folder, {"name": "digits", "encoder": "vit", "encoder_size": 8}).x_train.shape == (1437, 32)


def test_a_public_dataset_goes_through_the_same_encoder(folder):
    sentences(30, seed=2).to_csv(folder / "public.csv", index=False)
    public = TEXT | {"path": "public.csv"}
    one, other = (load(folder, TEXT, public_dataset=public | {"encoder": name}).foreign[0] for name in ("bert", None))
    assert one.shape == (30, 32) and np.array_equal(one, other)
    with pytest.raises(InputError, match="must have the encoder"):
        load(folder, TEXT, public_dataset=public | {"encoder": "another"})


def test_a_sample_is_embedded_once_also_across_a_kill(folder, embedded, monkeypatch):
    with monkeypatch.context() as killing, pytest.raises(KeyboardInterrupt):
        vectors = Encoder._vectors
        killing.setattr(
            Encoder,
            "_vectors",
            lambda *given: signal.default_int_handler(0, None) if len(embedded) == 3 else vectors(*given),
        )
        load(folder, PICTURES)
    first = load(folder, PICTURES)
    assert sum(embedded) == 300
    assert np.array_equal(load(folder, PICTURES).x_train, first.x_train) and sum(embedded) == 300


def test_a_full_disk_is_named_and_leaves_a_cache_that_can_be_used(folder, embedded, embeddings):
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, limits[1]))
    try:
        with pytest.raises(InputError, match=r"cannot write the cache of embeddings.*TAILORBENCH_CACHE"):
            load(folder, PICTURES)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert np.isfinite(load(folder, PICTURES).x_train).all() and sum(embedded) == 300 + 16
    assert [path.suffix for path in embeddings.rglob("*.*")] == [".sqlite"]


def test_other_weights_give_another_id_and_other_vectors(folder, tmp_path):
    def planned(seed):
        write_picture_encoder(tmp_path / "vit", seed)
        dataset = PICTURES | {"encoder": str(tmp_path / "vit")}
        space = load_space({"base": {"dataset": dataset}})
        return Planner.for_space(space, folder).cells(space)[0].run_id, load(folder, dataset).x_test.tobytes()

    first, other, again = map(planned, (1, 2, 1))
    assert first == again and first[0] != other[0] and first[1] != other[1]


def test_a_text_that_is_too_long_is_refused_before_any_is_embedded(folder, embedded):
    rows = sentences(30)
    rows.loc[5, "text"] = " ".join([WORDS[0]] * 100)
    rows.to_csv(folder / "long.csv", index=False)
    with pytest.raises(InputError, match=r"1 text\(s\) are too long .* reads 32 tokens.*truncate: true"):
        load(folder, TEXT | {"path": "long.csv"})
    assert not embedded and len(load(folder, TEXT | {"path": "long.csv", "truncate": True}).y_train) == 24


@pytest.mark.parametrize(
    ("dataset", "cause"),
    [
        (TEXT | {"encoder": "nobody/nothing"}, "encoder: 'nobody/nothing' is not a folder .* --download"),
        (TEXT | {"encoder": "vit"}, "lacks tokenizer.json"),
        (PICTURES | {"encoder": "bert"}, "preprocessor_config.json"),
        (TEXT | {"tokenizer": "characters"}, "tokenizer would have no effect"),
        (TEXT | {"encoder": None, "truncate": True}, "there is no encoder"),
    ],
)
def test_a_missing_or_unfit_encoder_is_named(folder, dataset, cause):
    with pytest.raises(InputError, match=cause):
        load(folder, dataset)
