"""`audit` and `leaderboard`."""

from pathlib import Path
from typing import Annotated

import typer

from orchestrator.commands.analysis import show
from orchestrator.commands.sweeps import Address, Dashboard, DataDir, Download, Rerun, Set, Wait, parse_overrides


def audit(
    defense: Annotated[
        str, typer.Argument(metavar="DEFENCE", help="A name, or YAML such as '{name: krum, pre: [nnm]}'.")
    ],
    track: Annotated[
        str,
        typer.Option(
            metavar="NAME", help="A shipped track, such as skewed, shards, intents or digits, or a file of your own."
        ),
    ] = "skewed",
    plugin: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="A file that registers the defence; can be repeated.")
    ] = None,
    quick: Annotated[bool, typer.Option("--quick", help="Search less, and mark the result as quick.")] = False,
    without: Annotated[
        list[str] | None,
        typer.Option(metavar="ATTACK", help="Leave this named attack out, or all with `catalogue`; can be repeated."),
    ] = None,
    out: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="The results folder.", show_default="results/audit/<track>/<defence>"),
    ] = None,
    data_dir: DataDir = None,
    download: Download = False,
    pairs: Set = None,
    address: Address = None,
    rerun: Rerun = False,
    wait: Wait = False,
    dashboard: Dashboard = False,
) -> None:
    """Tune a defence, search for the worst attacks on it, and report them on fresh seeds."""
    from orchestrator.audit.run import run_audit
    from orchestrator.leaderboard.text import summary
    from orchestrator.store.audits import AUDIT, Verdict
    from orchestrator.store.folder import Folder

    outcome = run_audit(
        defense,
        track,
        out,
        plugins=plugin or (),
        quick=quick,
        without=without or (),
        data_dir=data_dir,
        download=download,
        overrides=parse_overrides(pairs),
        address=address,
        rerun=rerun,
        wait=wait,
        dashboard=dashboard,
    )
    show(f"\n{summary(Verdict(**outcome.verdict))}\nVerdict: {Folder(outcome.out).shown(AUDIT)}\n")


def leaderboard(
    directories: Annotated[
        list[str], typer.Argument(metavar="DIR...", help="Audits' folders, or folders with audits anywhere inside.")
    ],
    out: Annotated[str, typer.Option(metavar="FOLDER", help="Where to write leaderboard.md, .html and .tex.")] = ".",
) -> None:
    """Rank audited defences, track by track, as Markdown, one HTML file and LaTeX."""
    from orchestrator.analysis.output import write_elsewhere
    from orchestrator.leaderboard.boards import boards_in
    from orchestrator.leaderboard.text import html, latex, markdown

    boards = boards_in(directories)
    pages = {"leaderboard.md": markdown(boards), "leaderboard.html": html(boards), "leaderboard.tex": latex(boards)}
    paths = [write_elsewhere(out, page.encode(), name) for name, page in pages.items()]
    show("\n".join([pages["leaderboard.md"], *paths, ""]))
