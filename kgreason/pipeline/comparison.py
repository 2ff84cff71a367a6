"""Several models, each with several seeds."""

from collections.abc import Callable, Iterable, Mapping
from time import perf_counter
from typing import Any

from kgreason.deferred import pd
from kgreason.errors import InputError
from kgreason.io import ReadOptions
from kgreason.models.registry import ModelSource, find_model
from kgreason.pipeline.fitting import fit
from kgreason.pipeline.reasoner import Reasoner
from kgreason.pipeline.sources import GraphSource, built_in_name, open_graph


def compare(
    graph: GraphSource,
    models: Iterable[ModelSource] | Mapping[str, Mapping[str, Any]],
    *,
    seeds: Iterable[int] = (0, 1, 2),
    measure: Callable[[Reasoner], Mapping[str, float]] = lambda one: one.evaluate().figures(),
    reading: ReadOptions | None = None,
    **arguments: Any,
) -> "pd.DataFrame":
    """Fits each model with each seed. One seed gives all models the same split.

    Args:
        models: names and classes; or, by the label of each row, its own arguments for `fit`.
        measure: the figures of one run.
        arguments: those of `fit` that all runs share.

    Returns:
        A row for each model. Each figure, and the "seconds" of a fit, has the columns "mean" and
        "std", as in `table["mrr", "mean"]`. `table.attrs["runs"]` lists the single runs.
    """
    if not isinstance(models, Mapping):
        listed = [models] if isinstance(models, str | type) else list(models)
        models = {find_model(model).name: {"model": model} for model in listed}
        if len(models) < len(listed):
            raise InputError("two of the models have the same name; give a mapping with labels")
    seeds = list(dict.fromkeys(seeds))
    if not (models and seeds):
        raise InputError("a comparison needs at least one model and one seed")
    if built_in_name(graph) is None:  # A benchmark's name brings its rules and settings along.
        graph, reading = open_graph(graph, reading), None
    runs = []
    for seed in seeds:  # The outer loop, so that a fault in any model shows early.
        for label, own in models.items():
            start = perf_counter()
            reasoner = fit(graph, reading=reading, seed=seed, **{**arguments, **own})
            seconds = perf_counter() - start
            runs.append({"model": label, "seed": seed, **measure(reasoner), "seconds": seconds})
    table = (
        pd.DataFrame(runs).drop(columns="seed").groupby("model", sort=False).agg(["mean", "std"])
    )
    table.attrs["runs"] = runs
    return table
