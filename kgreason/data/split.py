"""Holding facts out of a graph that came with no validation split."""

import logging

import torch
from torch import Tensor

from kgreason.data.graph import KnowledgeGraph
from kgreason.data.mirrors import mirror_groups
from kgreason.ops import seeded_hash

logger = logging.getLogger(__name__)

MAX_HELD_OUT = 5_000
VALIDATION_FACTS = 1_500
_LEAST_EXPECTED = 50


def hold_out(
    graph: KnowledgeGraph,
    splits: list[str],
    seed: int = 0,
    trained_on: KnowledgeGraph | None = None,
) -> KnowledgeGraph:
    """Moves a tenth of the evidence, at most `MAX_HELD_OUT` facts, to each of `splits`.

    Every entity and relation keeps a fact in the evidence, so a sparse graph gives up fewer.
    `KnowledgeGraph.with_borrowed_facts` undoes the move.

    Args:
        splits: `["valid"]` or `["valid", "test"]`.
        trained_on: the evidence of a model that is trained already, with the same ids. Its facts
            stay, because that model could not be tested on them.
    """
    triples = graph.triples
    order = seeded_hash(seed, *triples.unbind(1)).argsort(stable=True)
    head, relation, tail = triples[order].unbind(1)

    # The last fact of each entity and of each relation, in the shuffled order, has to stay.
    position = torch.arange(len(order), device=graph.device)
    owner = torch.cat([head, tail, relation + graph.num_entities])
    last = order.new_full((graph.num_entities + graph.num_relations,), -1)
    last.scatter_reduce_(0, owner, position.repeat(3), "amax")
    movable = order[~torch.isin(position, last)]
    if trained_on is not None:
        movable = movable[~trained_on.contains(triples[movable])]

    wanted = min(len(triples) // 10, MAX_HELD_OUT)
    size = min(wanted, len(movable) // len(splits))
    if size < max(wanted, 1):
        logger.warning(
            "only %d of the %d facts can be held out: %s",
            size * len(splits),
            len(triples),
            "the graph is small or sparse" if trained_on is None else "the teacher knows the rest",
        )
    parts = movable[: size * len(splits)].view(len(splits), size).sort(dim=1).values
    held_out = {f"{name}_triples": triples[part] for name, part in zip(splits, parts, strict=True)}
    evidence = triples[~torch.isin(position, parts)]
    return graph.replace(evidence, borrowed_splits=list(splits), **held_out)


def validation_sample(triples: Tensor, size: int = VALIDATION_FACTS) -> Tensor:
    """At most `size` of `triples` `[n, 3]`, and always the same ones."""
    return triples[seeded_hash(0, *triples.unbind(1)).argsort(stable=True)[:size]]


def facts_like_validation(graph: KnowledgeGraph, seed: int = 0) -> Tensor:
    """The ids `[n]` of the facts to learn from: all, unless the validation facts clearly differ.

    A split may hold out only facts whose two entities no other fact joins. Facts that are joined
    would then teach rules of one atom that never hold, so as few of them stay as validation has.
    """
    triples, valid = graph.triples, graph.valid_triples[graph.can_score(graph.valid_triples)]

    def pair(facts: Tensor) -> Tensor:
        low, high = facts[:, ::2].sort(dim=1).values.unbind(1)
        return low * graph.num_entities + high

    pairs, which = pair(triples).unique(return_inverse=True)
    count = which[mirror_groups(graph).unique()].bincount()  # A hidden mirror joins nothing.
    joined = (count[which] > 1) & (triples[:, 0] != triples[:, 2])
    joined &= torch.isin(triples[:, 1], valid[:, 1])
    seen = int((torch.isin(pair(valid), pairs) & (valid[:, 0] != valid[:, 2])).sum())
    expected = float(joined.float().mean()) * len(valid)
    kept = torch.ones_like(joined)
    if expected >= max(4 * seen, _LEAST_EXPECTED):
        kept = ~joined | (seeded_hash(seed, *triples.unbind(1)) % round(expected) < seen)
        logger.info(
            "validation facts seldom join two entities that are joined already, "
            "so %d such facts are evidence, but no examples",
            int((~kept).sum()),
        )
    return kept.nonzero()[:, 0]
