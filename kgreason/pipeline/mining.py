"""From a graph to its rules, with no model."""

import copy

from kgreason.logic import Rule
from kgreason.mining import mine_rules
from kgreason.pipeline.settings import Config, gather_settings, open_device
from kgreason.pipeline.sources import GraphSource, open_graph
from kgreason.training import join_processes


def mine(
    graph: GraphSource,
    *,
    seed: int | None = None,
    device: str | None = None,
    config: Config | None = None,
    **options: int | float | None,
) -> list[Rule]:
    """The rules of a graph's evidence; `options` that are not None win over `config`."""
    settings = gather_settings(config, seed=seed, device=device)
    given = {name: value for name, value in options.items() if value is not None}
    data = copy.copy(open_graph(graph)).to(join_processes(open_device(settings.device, graph)))
    return mine_rules(data, seed=settings.seed, every_shape=True, **(settings.mining | given))
