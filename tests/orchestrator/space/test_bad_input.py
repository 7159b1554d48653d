"""Bad input ends with exit code 2 and one message, before Ray starts (see conftest) and before anything is written."""

import re
from pathlib import Path

import pytest

SPACES = [
    ("base: {defence: krum}", "unknown setting 'defence'. Did you mean 'defense'.*Allowed: .*clients"),
    ("grids: {seed: 1}", "unknown setting 'grids'. Did you mean 'grid'"),
    ("grid: {defense: [comed, krun]}", "defense: unknown defense 'krun'. Did you mean 'krum'.*Allowed: .*comed"),
    ("base: {dataset: mnsit}", "dataset: unknown dataset 'mnsit'. Did you mean 'mnist'"),
    ("base: {attack: {name: reverse, epsilom: 1}}", "reverse: unknown setting 'epsilom'. Did you mean 'epsilon'"),
    ("grid: {mu: [0.5, 1.5]}", "mu = 1.5 is not allowed: it must be >= 0 and <= 1"),
    ("base: {mu: -0.1}", "mu = -0.1 is not allowed: it must be >= 0 and <= 1"),
    ("base: {lr: fast}", r"lr = 'fast' is not allowed: it must be a valid number \(> 0"),
    ("base: {dataset: mnist}", "mnist: .*train-images.* is missing. Pass --download.*--data-dir"),
    (
        "base: {dataset: {name: npz, path: mine.npz}}",
        "path = 'mine.npz': no such file or folder. Looked for .*--data-dir",
    ),
    (
        "base: {public_fraction: 0}\ngrid: {defense: [krum, robust_tailor]}",
        "robust_tailor needs public data, but public_fraction = 0: set it above 0",
    ),
    ("base: {defense: krum, clients: 6}", r"no cell is feasible: krum needs n >= 2f \+ 3, but n = 6 and f = 2"),
    ("base: {byzantine: 12}", "byzantine = 12 is not allowed: it must be below clients = 12"),
    ("base: {clients: 5000}", "clients = 5000: .*without data"),
    ("base: {public_classes: [3, 10]}", r"public_classes = \[3, 10\] is not allowed: the classes are 0 to 9"),
    ("base: {model: {name: cnn, kernel: 9}}", "model cnn needs images of at least"),
    ("resources: {clients_per_actor: -1}", "resources: clients_per_actor = -1 is not allowed: it must be >= 0"),
    ("resources: {gpu_per_client: 0.1}", "resources: unknown setting .* Did you mean 'gpus_per_client'"),
    ("resources: {cpus_per_actor: 1000}", r"never be placed: it needs 1200\d(\.5)? CPU.* has \d+ CPU"),
    ("rounds: 5", "rounds is not a section: indent it under `base:`"),
    ("base: {seed: [0, 1]}", r"seed = \[0, 1\] is not allowed here: .*`grid:`"),
    ("base:\n  lr:0.1", "base = 'lr:0.1' is not allowed: .*a space after each colon"),
    ("grid: {seed: []}", "grid: seed has no values"),
    ("grid:\n  attack:\n", "grid: attack has no values"),
    ("grid: {lr.scale: 1}", "lr.scale: unknown piece with options 'lr'"),
    ("grid: {variant: [{defense: krum}]}", r"variant: .*write \{label: "),
    ("grid: {variant: [{label: a, lr: 1}, {label: a, lr: 2}]}", "'a' is used for two different bundles"),
    ("grid: {variant: {label: a, lr: 1}, lr: [2, 3]}", "lr is both an axis and set by variant 'a'"),
    ("name: ../elsewhere", "name: '../elsewhere' is not allowed"),
    ("plugins: absent.py", "plugins: cannot read .*absent.py: No such file"),
    ("base:\n  lr: 0,01", "space.yaml, line 2: 0,01 has a comma"),
    ("# only a comment", "expected `key: value` lines, but found nothing"),
]
ARGUMENTS = [
    ("quikstart", "quikstart is not a file.*Did you mean 'quickstart'"),
    ("quickstart --set rounds", "--set 'rounds' is not allowed: write KEY=VALUE"),
    ("quickstart --set round=3", "unknown setting 'round'. Did you mean 'rounds'"),
    ("quickstart --set rounds=0", "rounds = 0 is not allowed: it must be >= 1"),
    ("quickstart --set rounds=1 --set rounds=2", "--set rounds is given twice"),
    ("quickstart --set mu=0,5", "--set mu.*0,5 has a comma"),
    ("mnist_main --set attack.epsilon=3", "stochastic: unknown setting 'epsilon'"),
    ("quickstart --set resources.max_concurrent=0", "max_concurrent = 0 is not allowed: it must be > 0 or 'auto'"),
    ("mnist_pools --set variant=oracel", "unknown variant 'oracel'. Did you mean 'oracle'"),
    ("mnist_pools --set label=x", "unknown setting 'label'"),
]


def assert_refused(result, message):
    assert result.exit_code == 2
    assert re.fullmatch(f"error: .*{message}.*\n", result.stderr)
    assert not Path("results").exists()


@pytest.mark.parametrize("command", ["run", "plan"])
@pytest.mark.parametrize(("text", "message"), SPACES, ids=[text for text, _ in SPACES])
def test_in_a_file(tailorbench, space_file, command, text, message):
    assert_refused(tailorbench(command, space_file(text)), message)


@pytest.mark.parametrize(("arguments", "message"), ARGUMENTS, ids=[arguments for arguments, _ in ARGUMENTS])
def test_on_the_command_line(tailorbench, arguments, message):
    assert_refused(tailorbench("run", *arguments.split()), message)


def test_good_input_does_reach_the_point_where_ray_would_start(tailorbench):
    with pytest.raises(pytest.fail.Exception, match="Ray was about to start"):
        tailorbench("run", "quickstart")
