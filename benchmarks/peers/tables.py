"""A graph in DuckDB."""

import pandas as pd
import torch

from kgreason.data import Queries


def connect(graph, **frames):
    """A database in memory with `frames`, and with `edges`: each fact in both directions."""
    import duckdb

    edges = Queries.from_triples(graph.triples, graph.num_relations)
    frames["edges"] = pd.DataFrame(
        torch.stack(edges[:3], dim=1).numpy(), columns=["source", "rel", "target"]
    ).sort_values(["rel", "source"])
    database = duckdb.connect(config={"threads": torch.get_num_threads()})
    database.execute("SET enable_progress_bar = false")
    for name, frame in frames.items():
        database.from_df(frame.astype("int32")).create(name)
    return database
