"""The miner. It proposes rules from a sample of the facts, and then measures them."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch_geometric.utils import lexsort

from kgreason.data import FREE, FactIndex, KnowledgeGraph, RuleBank
from kgreason.logic import Rule
from kgreason.mining.chains import MIN_SUPPORT, ChainMiner
from kgreason.mining.constants import mine_constants
from kgreason.mining.groups import related
from kgreason.mining.measures import count, mirror_test
from kgreason.mining.options import MiningOptions
from kgreason.ops.selection import best_in_groups
from kgreason.utils import processes

logger = logging.getLogger(__name__)

_MOST_CHAINS, _MOST_RULES = 4000, 500
# `mine_rules` measures this many chains for each that it may keep, however dear their walks.
_CANDIDATES, _ANY_WALKS = 20, 10**9


def mine_bank(
    graph: KnowledgeGraph, *, facts: Tensor | None = None, seed: int = 0, **options: Any
) -> RuleBank:
    """Many weak rules, for and against: chains, and rules with constants and dangling atoms.

    It runs on the CPU. The result depends on the arguments alone.

    Args:
        facts: `[n]`, the ids of the facts whose chains to look for; by default all.
        options: any of `MiningOptions`.
    """
    settings = MiningOptions.checked(options)
    chains = _chains(graph, facts, seed, settings, long=True)
    pairs = count(FactIndex.from_graph(graph), chains, settings.steps, seed)
    rules = RuleBank.cat([pairs.with_confidences(chains), *_others(graph, settings)])
    _report(rules)
    return rules.to(graph.device)


def mine_rules(
    graph: KnowledgeGraph, *, seed: int = 0, every_shape: bool = False, **options: Any
) -> list[Rule]:
    """The most reliable rules of each relation, with AMIE's measures.

    The result depends on the facts, the options and the seed alone. It is sorted by head relation,
    then by falling weight.

    Args:
        every_shape: mine long chains, loops and rules with constants too, as `mine_bank` does.
            By default it mines what a `Student` grounds quickly: chains of two or three atoms, such
            as `q(X,Y) :- r(X,A), s(A,B), t(B,Y)`, over distinct entities.
        options: any of `MiningOptions`.
    """
    settings, size = MiningOptions.checked(options), graph.num_relations
    most = settings.rules_per_relation or _MOST_RULES
    wide = {"rules_per_relation": _CANDIDATES * max(most, _MOST_RULES), "walks": _ANY_WALKS}
    # A sample of the facts may show only once a chain that has enough support in all of them.
    chains = _chains(
        graph, None, seed, settings.model_copy(update=wide | {"min_support": 1}), every_shape
    )

    def best(rules: RuleBank, merit: Tensor) -> Tensor:
        """`[rules]`: whether each is among the best chains, or other rules, of its relation."""
        kind = rules.head % size * 2 + (rules.answer != FREE)
        chosen = best_in_groups(merit, kind, most)
        return torch.zeros_like(kind, dtype=torch.bool).index_fill_(0, chosen, True)

    chains, others = chains.select(chains.support > 0), chains.select(chains.head[:0])
    for more in _others(graph, settings) if every_shape or settings.constants else ():
        others = RuleBank.cat([others, more])
        others = others.select(best(others, others.confidence))
    rules = RuleBank.cat([chains, others])
    pairs = count(FactIndex.from_graph(graph), rules, settings.steps, seed)
    passes = pairs.support >= (settings.min_support or MIN_SUPPORT)
    passes &= pairs.support.double() / pairs.body >= settings.min_confidence
    order = lexsort([-pairs.weight, rules.head % size])
    order = order[(passes & best(rules, pairs.weight * passes))[order]]
    rules, pairs = rules.select(order), pairs.select(order)
    _report(rules)
    return [
        replace(rule, weight=weight, measures=own)
        for rule, weight, own in zip(
            rules.named(graph), pairs.weight.tolist(), pairs.measures(), strict=True
        )
    ]


def _others(graph: KnowledgeGraph, settings: MiningOptions) -> Iterator[RuleBank]:
    """The rules that are no chains, in chunks."""
    if graph.num_edges == 0:
        return
    least, constants = settings.min_support or MIN_SUPPORT, settings.constants is not False
    edges, is_from_mirror = FactIndex.from_graph(graph).adjacency, mirror_test(graph)
    for rules in mine_constants(edges, least, constants=constants, effort=settings.effort):
        yield rules.select(~is_from_mirror(rules))


def _chains(
    graph: KnowledgeGraph, facts: Tensor | None, seed: int, settings: MiningOptions, long: bool
) -> RuleBank:
    """Chains on the CPU, with no confidence yet. Each group of relations is mined by itself."""
    index = FactIndex.from_graph(graph).cpu()
    parts = [RuleBank.from_rules([], graph)[0].to(index.keys.device)]
    if index.num_facts == 0:
        return parts[0]
    groups, relation = related(index), index.triples[:, 1]
    is_example = torch.full_like(relation, facts is None, dtype=torch.bool)
    is_example[relation[:0] if facts is None else facts.cpu()] = True
    group, order = groups.group[relation].sort(stable=True)
    for rows in order.split(group.unique_consecutive(return_counts=True)[1].tolist()):
        if not groups.is_leaf[relation[rows[0]]]:
            parts += _chains_of(index, rows, is_example[rows], seed, settings, long)
    rules = RuleBank(*map(processes.gathered, RuleBank.cat(parts)))
    parts.clear()
    order = rules.head.argsort(stable=True)
    return rules.select(order[~mirror_test(graph)(rules)[order]])


def _chains_of(
    index: FactIndex,
    facts: Tensor,
    is_example: Tensor,
    seed: int,
    settings: MiningOptions,
    long: bool,
) -> list[RuleBank]:
    """This process's share of the chains of `facts` `[n]`, as if the graph had no others."""
    triples, size = index.triples[facts], index.num_relations
    relations, triples[:, 1] = triples[:, 1].unique(return_inverse=True)
    entities, triples[:, ::2] = triples[:, ::2].unique(return_inverse=True)
    if (len(entities), len(relations)) != (index.num_entities, size):
        index = FactIndex(triples, len(entities), len(relations))
    miner = ChainMiner(
        index,
        max_length=settings.max_length,
        long=long,
        min_support=settings.min_support,
        walks=settings.walks,
        most_rules=settings.rules_per_relation or _MOST_CHAINS,
        seed=seed,
        effort=settings.effort,
    )
    relation, order = triples[is_example, 1].sort(stable=True)
    by_relation = triples[is_example][order].split(relation.bincount().tolist())
    examples = [miner.draw(number, own) for number, own in enumerate(by_relation) if len(own)]
    ids = torch.cat([relations, relations + size, relations.new_tensor([-1])])
    found = map(miner.mine, processes.own_share(examples))
    return [rules._replace(head=ids[rules.head], body=ids[rules.body]) for rules in found]


def _report(rules: RuleBank) -> None:
    chains, longest = int((rules.answer == FREE).sum()), int((rules.body >= 0).any(dim=0).sum())
    logger.info(
        "mined %d chains of up to %d atoms, and %d other rules",
        chains,
        longest,
        rules.size - chains,
    )
