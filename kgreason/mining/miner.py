"""Mines chain rules and keeps the best for each relation."""

import logging
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from kgreason.data import FREE, MAX_CHAIN, FactIndex, KnowledgeGraph, RuleBank
from kgreason.errors import InputError
from kgreason.logic import Measures, Rule
from kgreason.mining.confidence import DOUBT
from kgreason.mining.counting import count_rules
from kgreason.mining.walks import PathSample, walks_per_entity
from kgreason.ops import group_rows, segment_cumsum
from kgreason.utils import Options

logger = logging.getLogger(__name__)

# Three atoms are the default where a typical query has at most this many walks of three edges.
_SPARSE_WALKS = 15_000
_MOST_RULES = 500
MIN_SUPPORT = 2


class MiningOptions(Options):
    """The settings of the two miners.

    Attributes:
        max_length: the most body atoms; by default the sparser the graph, the more.
        min_support: by default 2, but for `mine_bank` 1 in the chains of a rare relation.
        rules_per_relation: how many chains to keep for each head relation.
        min_confidence: for `mine_rules`, the least standard confidence.
        budget: for `mine_rules`, paths to follow for each length; if there are more, they are
            sampled.
        walks: for `mine_bank`, how many walks a typical query may take, over all its chains.
        constants: for `mine_bank`, whether rules may name entities.
    """

    max_length: int | None = Field(None, ge=1, le=MAX_CHAIN)
    min_support: PositiveInt | None = None
    rules_per_relation: PositiveInt | None = None
    min_confidence: float = Field(0.001, ge=0, le=1)
    budget: int = Field(60_000_000, ge=1, le=10**10)
    walks: int = Field(150_000, ge=1, le=10**7)
    constants: bool = True


class _Candidates(NamedTuple):
    """Rules as columns `[n]`; `body` is `[n, MAX_CHAIN]`, directed relations padded with −1."""

    head: Tensor
    body: Tensor
    support: Tensor
    std_confidence: Tensor
    pca_confidence: Tensor
    weight: Tensor
    sampled: Tensor


def mine_rules(graph: KnowledgeGraph, *, seed: int = 0, **options: Any) -> list[Rule]:
    """Chain rules `q(X,Y) :- r(X,A), s(A,B), t(B,Y)` from the evidence, inverses included.

    Different variables bind different entities. The result depends on the facts, the options
    and the seed alone. It is sorted by head relation, then by falling weight.

    Args:
        options: any of `MiningOptions`.
    """
    settings = MiningOptions.checked(options)
    index = FactIndex.from_graph(graph)
    if index.num_facts == 0:
        return []
    max_length = settings.max_length or _affordable_length(index)
    if (2 * index.num_relations) ** (max_length + 1) >= 2**63:
        raise InputError(f"{index.num_relations} relations are too many for rules of this length")
    parts = [_candidates(index, length, settings, seed) for length in range(1, max_length + 1)]
    found = _Candidates(*map(torch.cat, zip(*parts, strict=True)))

    order = found.weight.argsort(descending=True, stable=True)
    order = order[found.head[order].argsort(stable=True)]
    place = segment_cumsum(torch.ones_like(order), found.head[order])
    order = order[place <= (settings.rules_per_relation or _MOST_RULES)]
    best = _Candidates(*(column[order] for column in found))
    logger.info(
        "mined %d rules of up to %d body atoms%s",
        *(len(best.head), max_length, "; some counts are sampled" if best.sampled.any() else ""),
    )
    return _named(best, graph)


def _affordable_length(index: FactIndex) -> int:
    walks = walks_per_entity(index, 3)[index.target].mean()
    return 3 if walks <= _SPARSE_WALKS and index.num_relations < 10_000 else 2


def _candidates(index: FactIndex, length: int, settings: MiningOptions, seed: int) -> _Candidates:
    """The rules of one length that pass the thresholds."""
    num_relations, directed = index.num_relations, 2 * index.num_relations
    paths = PathSample(index, length, settings.budget, seed)
    counts = count_rules(index, paths)
    digit = directed ** torch.arange(length - 1, -1, -1, device=counts.body.device)
    body = counts.body[:, None] // digit % directed

    # Each rule was counted from both ends. As in AMIE, the more functional end speaks for it.
    sources = index.rel[group_rows([index.source, index.rel])[0]].bincount(minlength=directed)
    from_head = sources[:num_relations] >= sources[num_relations:]
    speaks = torch.cat([from_head, ~from_head])[counts.head]
    std_confidence = counts.support.double() / counts.body_size
    pca_confidence = counts.support.double() / counts.pca_size
    weight = counts.support.double() / (counts.body_size + DOUBT)

    kept = speaks & (counts.support >= (settings.min_support or MIN_SUPPORT))
    kept &= std_confidence >= settings.min_confidence
    if length == 1:
        kept &= body[:, 0] != counts.head
    support = (counts.support * paths.scale[body[:, 0]]).round().long()
    stored = torch.where((counts.head < num_relations)[:, None], body, index.inverse(body).flip(1))
    columns = _Candidates(
        head=counts.head % num_relations,
        body=torch.nn.functional.pad(stored, (0, MAX_CHAIN - length), value=-1),
        support=support,
        std_confidence=std_confidence,
        pca_confidence=pca_confidence,
        weight=weight,
        sampled=paths.sampled[body[:, 0]],
    )
    return _Candidates(*(column[kept] for column in columns))


def _named(found: _Candidates, graph: KnowledgeGraph) -> list[Rule]:
    free = torch.full_like(found.head, FREE)
    bank = RuleBank.on_all_sides(found.head, found.body, free, free, found.support, found.weight)
    facts = graph.edge_type.bincount(minlength=graph.num_relations)[found.head]
    support = found.support.minimum(facts)  # An estimate can overshoot.
    columns = support, support.double() / facts, found.std_confidence, found.pca_confidence
    measures = map(Measures, *(column.tolist() for column in (*columns, found.sampled)))
    return [
        replace(rule, weight=weight, measures=own)
        for rule, weight, own in zip(
            bank.named(graph), found.weight.tolist(), measures, strict=True
        )
    ]
