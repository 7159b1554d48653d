"""Every cell of every shipped grid trains for a few rounds, on small stand-ins for its data."""

import json
from pathlib import Path

import pytest
import torch

from fl_core.ground.registry import label_of
from fl_core.settings import Settings
from fl_core.training.trial import Trial
from orchestrator import load_results
from orchestrator.space.grid import expand
from orchestrator.space.identity import code_sources, run_id
from orchestrator.space.plan import Planner, feasible
from orchestrator.space.preflight import Preflight
from orchestrator.space.space import load_space, shipped_spaces
from tests.stand_ins import write_stand_ins
from tests.trials import finish

SMALL = {"rounds": 2, "seed": 0, "batch_size": 10}
WITHOUT_WEIGHTS = {"distilbert_lora": {"model.pretrained": False}}  # its stand-in has none
GAA_ROUNDS = 6  # one more than an episode, so that its policy takes a step
FRAGILE = ("mean", "gaa")  # a huge update may make these diverge at once
GRIDS = [name for name, path in shipped_spaces().items() if load_space(path).search is None]
REFERENCE = Path(__file__).parents[1] / "results" / "reference"
SHORTENED = ("rounds", "eval_every", "dataset", "lr")  # what `make reference` may set


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    return write_stand_ins(tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="module")
def results():
    """By run_id, since the spaces share many cells."""
    return {}


def cut_down(settings):
    changes = {"rounds": GAA_ROUNDS} if settings.defense.name == "gaa" else {}
    if settings.dataset.name == "cifar10":  # torchvision checks its MD5 sums, so no file can stand in under that name
        changes["dataset"] = {"name": "npz", "path": "colour.npz"}
    if settings.model.name == "mlp":
        changes["model"] = {"name": "mlp", "hidden": 8}
    if settings.model.name == "cnn":
        changes["model"] = {"name": "cnn", "channels": [2], "hidden": 4}
    if settings.model.name == "torchvision":
        changes["model"] = {"name": "torchvision", "architecture": "shufflenet_v2_x0_5"}
    if settings.attack.name == "backdoor":  # its patch may lie outside the stand-in's small images
        changes["attack"] = "backdoor"
    return Settings.parse(settings.changed() | changes)


@pytest.mark.long
@pytest.mark.parametrize("name", GRIDS)
def test_it_runs(name, stand_ins, results):
    space = load_space(name, SMALL | WITHOUT_WEIGHTS.get(name, {}))
    assert space.name == name and space.sections.description
    planner = Planner.for_space(space, stand_ins)
    preflight = Preflight(planner.files)
    for cell in feasible(planner.cells(space)):
        settings = cut_down(cell.settings)
        if cell.run_id not in results:
            data, model_files = preflight.data(settings), preflight.model_files(settings)
            results[cell.run_id] = finish(Trial(settings, data, torch.device("cpu"), model_files=model_files))
        assert results[cell.run_id].status == "completed" or settings.defense.name in FRAGILE, cell.planned.labels


@pytest.mark.parametrize("name", sorted(path.name for path in REFERENCE.iterdir()))
def test_it_plans_its_reference_results_under_their_stored_ids(name):
    def essence(settings):
        return tuple(value for key, value in settings if key not in SHORTENED)

    planned = {essence(point.settings) for point in expand(load_space(name))}
    for run in load_results(REFERENCE / name).runs.itertuples():
        settings = Settings.parse(json.loads(run.config))
        assert essence(settings) in planned, run.labels
        assert run_id(settings, json.loads(run.sources) | code_sources(settings)) == run.run_id, run.labels
        assert json.loads(run.labels) == {key: label_of(value) for key, value in settings.changed().items()}
