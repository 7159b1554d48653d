from fl_core import run_trial
from orchestrator import run_sweep
from orchestrator.space.plan import Planner
from orchestrator.space.space import load_space
from tests.manual import blocks, write_files


def test_a_rule_an_attack_a_model_and_a_data_set_reach_the_actors(cluster, tmp_path):
    write_files(tmp_path)
    path = tmp_path / "mine.yaml"
    path.write_text(blocks("extending.md", "yaml")[1].replace("my_pieces.py", "my_pieces.py, my_rule.py"))
    overrides = {"defense": "drop_longest", "rounds": 5, "resources.clients_per_actor": 12}
    results = run_sweep(path, tmp_path / "out", overrides=overrides, quiet=True).results

    space = load_space(path, overrides)
    (cell,) = Planner.for_space(space).cells(space)
    assert results.runs.model.tolist() == ["tanh_net(width=8)"]
    assert results.rounds.test_loss.tolist() == [run_trial(cell.settings).rounds[-1]["test_loss"]]
