"""The metric against the amount of public data, with a panel for each attack."""

from collections.abc import Iterator

from orchestrator.analysis.figures import line
from orchestrator.analysis.figures.plot_data import Plot, PlotData

NEEDS = "several values of public_fraction or public_size"


def plots(data: PlotData) -> Iterator[Plot]:
    for key in filter(data.varies, ("public_fraction", "public_size")):
        yield from line.plots_against(data, key, "The effect of public data")
