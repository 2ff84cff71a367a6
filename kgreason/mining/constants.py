"""Mines the rules of one atom that name an entity, and those that conclude a loop."""

from collections.abc import Iterator

import numpy as np
import torch

from kgreason.data import FREE, MAX_CHAIN, SELF, Adjacency, Ints, RuleBank
from kgreason.mining.measures import DOUBT
from kgreason.ops.association import associate
from kgreason.ops.chunks import split_by_rows

# A conclusion that holds for n entities gets this many rules, times √n.
_RULES_OF_A_CONCLUSION = 20
_MOST_RULES = 2_000_000
_BYTES_OF_A_RULE = 1024


def mine_constants(
    graph: Adjacency, min_support: int, *, constants: bool, effort: float = 1
) -> Iterator[RuleBank]:
    """In chunks: with `constants` the rules that conclude a feature, and then those of loops.

    With an `effort` below 1, only that share of the usual most is made, for the commonest features.
    """
    runs, relations = len(graph.run_rel), graph.num_relations
    holders, source = np.diff(graph.first_edge), graph.run_source
    # A constant can single out a pair of entities, so it takes more to convince than a chain does.
    order = np.flatnonzero((holders > min_support) & constants)
    order = order[np.argsort(-holders[order], kind="stable")]
    quota = (_RULES_OF_A_CONCLUSION * np.sqrt(holders[order])).astype(np.int64)
    fits = quota.cumsum() <= effort * _MOST_RULES
    everyone = np.concatenate([holders, np.bincount(graph.run_rel, minlength=2 * relations)])
    rel_of = np.concatenate([(graph.run_rel + relations) % (2 * relations), range(2 * relations)])
    for chunk in split_by_rows(torch.from_numpy(quota[fits]), _BYTES_OF_A_RULE):
        wanted = order[chunk.numpy()], quota[chunk.numpy()]
        run, feature, support = associate(graph, *wanted, everyone, min_support + 1, DOUBT).T
        end = np.where(feature < runs, source[feature.clip(max=runs - 1)], FREE)
        yield _rules(rel_of[run], rel_of[feature], source[run], end, support, everyone[feature])
    loops = _loops(graph, min_support)
    yield _rules(*loops.T, everyone[runs + loops[:, 1]])


def _rules(*columns: Ints) -> RuleBank:
    """From the head, the body's relation, the answer, the end, the support and the body's pairs."""
    head, rel, answer, end, support, bodies = (
        torch.from_numpy(x.astype(np.int64)) for x in columns
    )
    body = torch.nn.functional.pad(rel[:, None], (0, MAX_CHAIN - 1), value=-1)
    support = support.minimum(bodies)  # An estimate can overshoot.
    return RuleBank.on_all_sides(head, body, answer, end, support, support / (bodies + DOUBT))


def _loops(graph: Adjacency, min_support: int) -> Ints:
    """Rows of a head, a body's relation, `SELF`, `FREE` and the support."""
    relations, rel = graph.num_relations, graph.run_rel[graph.run_of].astype(np.int64)
    loops = np.flatnonzero((graph.target == graph.target[graph.twin]) & (rel < relations))
    start, end = graph.first_run[graph.target[loops]], graph.first_run[graph.target[loops] + 1]
    runs = np.concatenate([loops[:0], *map(np.arange, start, end)])
    pairs = np.stack([np.repeat(rel[loops], end - start), graph.run_rel[runs]], axis=1)
    pairs, support = np.unique(pairs, axis=0, return_counts=True)
    kept = (support >= min_support) & (pairs[:, 0] != pairs[:, 1] % relations)
    return np.column_stack([pairs, np.tile([SELF, FREE], (len(pairs), 1)), support])[kept]
