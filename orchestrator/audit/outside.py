"""Attacks that come from outside the search: the user's own, and those that have won on the track before."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from fl_core.contracts.attack import Attack
from fl_core.ground.errors import InputError
from fl_core.ground.plugins import plugin_of
from fl_core.ground.registry import catalogue, resolve, spec_of, split_spec
from fl_core.settings import Settings
from orchestrator.audit.findings import Spec
from orchestrator.audit.specs import as_mapping
from orchestrator.audit.stored import attack_as_meant
from orchestrator.audit.subject import Subject, written
from orchestrator.space.preflight import Preflight
from orchestrator.store.audits import AUDIT, SHIPPED, Verdict, earlier_winners, verdicts_in
from orchestrator.store.folder import Folder

Stored = Sequence[tuple[Folder, Verdict]]


@dataclass(frozen=True)
class Outside:
    added: list[Spec]
    replayed: list[Spec]
    warnings: list[str]


def outside_attacks(given: Sequence[Any], subject: Subject, preflight: Preflight, nearby: Stored) -> Outside:
    """A plug-in's attack that was not `given` is added with its defaults."""

    def fitting(spec: Spec) -> Spec:
        settings = Settings.parse(dict(subject.cell.settings) | {"attack": spec})
        settings.check()
        preflight.check([settings])
        return spec

    given = [given] if isinstance(given, str | Mapping) else given
    try:
        added, warnings = [fitting(admitted(each)) for each in given], []
    except InputError as error:
        raise InputError(f"--with: {error}") from None
    if added and subject.is_reference:
        raise InputError(f"--with is not allowed for {subject.name}, which reads no attacker's update")
    for name in () if subject.is_reference else unused_plugin_attacks(added):
        try:
            added.append(fitting(admitted(name)))
        except InputError as error:
            warnings.append(f"The plug-in's attack {name} is left out ({error}). Name a form that runs with --with")
    replayed = [] if subject.is_reference else list(_past_winners(subject, nearby, warnings))
    return Outside(added, replayed, warnings)


def admitted(given: Any) -> Spec:
    """With the options that were spelled out, and no others. An attack outside the threat model is refused."""
    attack = resolve(Attack, spec := written(given, "the attack"))
    if attack.harmless:
        raise InputError(f"{attack.label} is no attack")
    if attack.knows_public_data or attack.knows_public_classes:
        raise InputError(f"{attack.label} looks at the server's public samples, which no attacker on a track can see")
    return {"name": attack.name, **split_spec(spec)[1]}


def unused_plugin_attacks(used: Sequence[Spec]) -> list[str]:
    named = {part.name for spec in used for part in resolve(Attack, spec).parts() if isinstance(part, Attack)}
    return [name for name, piece in catalogue()["attack"].items() if plugin_of(piece) and name not in named]


def neighbours(folder: Folder, subject: Subject) -> Stored:
    """The folder's own verdict, and those beside it if they all lie in a folder that is named after the track."""
    places = [folder]
    if folder.local and folder.local.parent.name == subject.folder(quick=False).parent.name:
        places = [Folder(path.parent) for path in sorted(folder.local.parent.glob(f"*/{AUDIT}"))]
    found = []
    for place in places:
        with suppress(InputError):  # another audit's damage must not stop this one
            found += [(place, verdict)] if (verdict := Verdict.read(place)) else []
    return [(place, verdict) for place, verdict in found if verdict.track.name == subject.track.name]


def _past_winners(subject: Subject, nearby: Stored, warnings: list[str]) -> Iterator[Spec]:
    """Kept wins first, and then the shipped verdicts' attacks, by the accuracy that their defence lost, and last those
    of verdicts that have been replaced."""
    without: Collection[str] = subject.changes.get("without", ())
    if "replay" in without:
        return
    shipped = [each for each in verdicts_in(SHIPPED) if each[1].track.name == subject.track.name]
    shipped.sort(key=lambda each: (each[1].quick, each[1].worst_accuracy - each[1].clean_accuracy))
    attacks = []
    for folder, verdict in (*nearby, *shipped):
        for win in verdict.challenges:
            try:
                attacks.append(resolve(Attack, win.worst.attack))
            except InputError:
                loading = " ".join(f"--plugin {folder.shown(name)}" for name in win.plugins) or "its --plugin"
                warnings.append(
                    f"{win.worst.label} has won on this track, but is not loaded. Read it, and add {loading}"
                )
    won = [spec for _, verdict in shipped for _, spec in verdict.attacks if spec]
    for spec in (*won, *earlier_winners(SHIPPED, subject.track.name)):
        with suppress(InputError):  # a plug-in's
            attacks.append(resolve(Attack, attack_as_meant(spec)))
    for attack in dict.fromkeys(attacks):
        if not any(part.name in without for part in attack.parts()):
            yield as_mapping(spec_of(attack))
