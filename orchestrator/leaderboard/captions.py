"""What is said about a board: the threat, the finding, and how to read it. All of it is read from the verdicts."""

from collections.abc import Iterator, Mapping
from typing import Any

from fl_core.ground.first_defaults import first_defaults
from fl_core.ground.labels import label_of
from orchestrator.analysis.wording import counted
from orchestrator.leaderboard.boards import FIGURES, HARM_NAMES, Board, Row

ADVERSARY = (
    "The attackers act as one. They see the honest updates and the model, know the defence with its options, and may "
    "send anything. They do not know the server's samples, its memory or its random draws."
)
COST = "Cost is the time of a round without attack, as a multiple of the oracle's."

_NOTABLE_BACKDOOR = 0.5
_DATA = {"fashion_mnist": "Fashion-MNIST", "mnist": "MNIST", "cifar10": "CIFAR-10", "banking77": "Banking77"}
_DATA |= {"digits": "scikit-learn's digits"}
_MODELS = {"mlp": "a small dense network", "logreg": "a linear model", "cnn": "a convolutional network"}


def threat(board: Board) -> str:
    """From the settings, since the track's file may have changed since. Earlier releases left out the defaults."""
    settings = first_defaults("settings") | board.basis.settings
    name, options = _split(settings["dataset"])
    data = _DATA.get(name, f"the data set {name}")
    data = f"a subset of {data}" if options.get("subset") else data
    data += f", as the vectors of {options['encoder']}" if options.get("encoder") else ""
    model, drawn = _split(settings["model"])[0], settings["clients_per_round"]
    sentences = [
        f"The track has {settings['clients']} clients, of whom {settings['byzantine']} attack",
        f"It trains {_MODELS.get(model, model)} for {settings['rounds']} rounds on {data}",
        _skew(settings),
        *[f"Each round draws {drawn} clients"] * bool(drawn),
        *[f"The server holds {settings['public_size']} public samples"] * bool(settings["public_size"]),
    ]
    return " ".join(f"{sentence}." for sentence in sentences)


def finding(board: Board) -> str:
    """Who leads, what its rank hides, and how many do better than no federation.

    Quick and older audits flatter, so they give none.
    """
    sound = [row for row in board.defenses if row.audit and not row.audit.verdict.crashed]
    if not (board.is_current and sound):
        return ""
    best, total = sound[0], len(board.defenses)
    leaders = [row for row in sound if row.texts["rank"] == best.texts["rank"]]
    if best.audit and best.audit.verdict.broken:
        return "The audit broke every defence on this board."
    said = f"{' and '.join(row.name for row in leaders)} {'keep' if len(leaders) > 1 else 'keeps'} "
    said += f"{best.worst.mean:.1%} {board.measure} under the worst attack found"
    surest = max((row for row in sound if row.floor), key=lambda row: row.floor or 0, default=None)
    if leaders == [surest]:
        said += f", and provably {best.floor:.1%} under any"
    backdoors = [figure.mean if (figure := row.figures["attack_success_rate"]) else 0 for row in leaders]
    if min(backdoors) >= _NOTABLE_BACKDOOR:
        said += f", but a backdoor succeeds {'at least ' * (len(leaders) > 1)}{min(backdoors):.1%} of the time"
    if surest and leaders != [surest]:
        said += f". The highest proven floor is {surest.floor:.1%}, by {surest.name}, and the oracle"
    else:
        said += ". The oracle"
    said += f" reaches {board.oracle:.1%}."
    if board.alone:
        name, level = board.alone
        above = sum(map(board.holds, sound))
        said += f" Without federation, {name} reaches {level:.1%}, and "
        if total == 1:
            return said + f"the defence {'stays above' if above else 'does not stay above'} that."
        said += f"{above or 'none'} of the {total} defences {'stay' if above > 1 else 'stays'} above that."
    return said


def place(board: Board, row: Row) -> str:
    """What follows a defence's name."""
    total, rank = len(board.defenses), row.texts["rank"]
    if not board.is_ranked:
        return f"is not ranked, on {board.title}."
    if total == 1:
        return f"is the only defence on {board.title}."
    shared = sum(each.texts["rank"] == rank for each in board.defenses) > 1
    return f"{'shares' if shared else 'has'} rank {rank} of {total} on {board.title}."


def why_apart(board: Board) -> Iterator[str]:
    if board.age > 0:
        yield "These audits had the weaker attacker of an earlier protocol, so they are not ranked beside new ones."
    if board.basis.quick:
        yield "A quick audit finds less harm than a standard one, so it is not ranked. Do not cite it."


def caveats(board: Board) -> Iterator[str]:
    basis = board.basis
    yield from why_apart(board)
    if board.little_at_stake and board.alone:
        yield (
            f"On this track little is at stake: without any federation, {board.alone[0]} reaches {board.alone[1]:.1%}, "
            f"and the oracle only {board.oracle:.1%}."
        )
    for key, reason in basis.left_out.items():
        yield f"The {HARM_NAMES[key].lower()} harm is left out, since {reason}."
    for setting, value in basis.changes.items():
        yield f"Changed from the track: {setting} = {value}."


def legend(board: Board) -> str:
    """For a table that stands alone, in a terminal or a paper."""
    return " ".join(f"{sentence}." for sentence in _legend(board))


def _legend(board: Board) -> Iterator[str]:
    basis, verdicts = board.basis, [row.audit.verdict for row in board.defenses if row.audit]
    fewest, most = basis.references.oracle.accuracy.seeds, max(len(each.seeds) for each in (basis, *verdicts))
    yield f"Test figures in percent: the mean over {counted(fewest, 'fresh seed')}, and half of its 95% interval"
    if any("[" in row.texts[key] for row in board.rows for key in FIGURES):
        yield "An interval that is cut at 0 or 100 is given by its ends, in brackets"
    if most > fewest:
        yield f"A defence has up to {most} seeds where {fewest} left a wide interval"
    yield f"Clean is the {board.measure} without an attack"
    yield "Each worst case is under the worst attack found for that harm, so the true one may be worse"
    if any(each.floors for each in verdicts):
        yield f"The floor is proven: no attack takes the {board.measure} below it"
    if any(each.broken for each in verdicts):
        yield "A broken model is no better than a constant answer, and all such tie"
    if any(each.challenges for each in verdicts):
        yield "† marks a figure that a challenge has set"
    if any(each.division == "open" for each in verdicts):
        yield "A defence of the open division does more than train the track's one model from the usual updates"
    if board.gap and board.alone:
        yield f"Gap kept is the worst {board.measure}, with {board.alone[0]} as 0 and the oracle as 100"
    trigger = "the usual trigger" if basis.limits else "the first defence's trigger"
    base_rate = f", and their backdoor success is the base rate of {trigger}"
    yield "The oracle is told who attacks, and does without their data"
    yield "The references read no attacker's update" + base_rate * ("attack_success_rate" not in basis.left_out)


def _skew(settings: Mapping[str, Any]) -> str:
    name, options = _split(settings["partition"])
    if name == "mu" and (mu := settings["mu"]):
        return f"Each client draws {100 * mu:g}% of its samples from one class"
    if name == "shards":
        shards = options.get("per_client", 2)
        return f"Each client holds about {shards} {'class' if shards == 1 else 'classes'}"
    if name == "dirichlet":
        return f"The clients' shares of the classes differ, as Dirichlet with α = {label_of(options.get('alpha'))}"
    return "The samples are shared out at random" if name == "mu" else f"The samples are shared out by {name}"


def _split(piece: Any) -> tuple[str, Mapping[str, Any]]:
    return (str(piece.get("name")), piece) if isinstance(piece, Mapping) else (str(piece), {})
