"""How often rules hold: AMIE's measures, counted exactly or from a sample of the entities."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch_geometric.utils import lexsort

from kgreason.data import (
    FREE,
    MAX_CHAIN,
    OTHER,
    FactIndex,
    KnowledgeGraph,
    RuleBank,
    reversed_chains,
)
from kgreason.data.mirrors import find_mirrors, mirror_groups
from kgreason.errors import InputError
from kgreason.logic import Measures, Rule
from kgreason.mining.options import BUDGET, MiningOptions
from kgreason.ops import in_threads, take
from kgreason.ops.measuring import count_pairs
from kgreason.ops.walks import walks_for
from kgreason.utils import processes

logger = logging.getLogger(__name__)

# Counted as wrong predictions of every rule, so that a few lucky hits do not make a perfect one.
DOUBT = 5
# Of two chains that hold about equally often, the shorter one is the more reliable.
TRUST_IN_AN_ATOM = 0.9
_UNSUPPORTED = 0.001


class Pairs(NamedTuple):
    """What a sample of the entities says about each rule. All fields are `[rules]`.

    Attributes:
        support, body: the pairs for which the body and the head hold, and the body.
        judged: those of `body` whose entity on the more functional side has the head's relation.
        scale: all entities that have the body's first relation, over those in the sample.
        sampled: whether anything was left out.
        facts: the facts of the head's relation.
    """

    support: Tensor
    body: Tensor
    judged: Tensor
    scale: Tensor
    sampled: Tensor
    facts: Tensor

    @property
    def weight(self) -> Tensor:
        return self.support.double() / (self.body + DOUBT)

    @property
    def all_support(self) -> Tensor:
        return (self.support * self.scale).round().long().minimum(self.facts)

    def with_confidences(self, rules: RuleBank) -> RuleBank:
        """`rules`, which were counted here, with the confidences that follow from their support."""
        # A sample may miss the few entities that a rule is wrong about, so it gets one more.
        cases = torch.stack([self.body, self.judged])
        wrong = (cases - self.support + 1) * self.scale.float() - 1
        standard, partial = rules.support / (rules.support + wrong + DOUBT)
        return rules._replace(confidence=standard, pca_confidence=partial)

    def measures(self) -> list[Measures]:
        coverage = self.all_support.double() / self.facts.clamp(min=1)
        shares = (self.support.double() / size.clamp(min=1) for size in (self.body, self.judged))
        columns = self.all_support, coverage, *shares, self.sampled
        return list(map(Measures, *(column.tolist() for column in columns)))

    def select(self, rows: Tensor) -> "Pairs":
        return Pairs(*take(rows, *self))


def count(
    index: FactIndex,
    rules: RuleBank,
    budget: int = BUDGET,
    seed: int = 0,
    *,
    shared: bool = True,
    apart: bool = False,
) -> Pairs:
    """Walks each body from the entities that have its first relation. It runs on the CPU.

    Args:
        budget: the most steps from the entities of one first relation, so that a rare one is
            counted exactly whatever else the graph has.
        shared: the processes share the work, so all have to make this call.
        apart: each rule has the budget to itself, so its figures do not depend on the others.
    """
    graph, sources, size = index.adjacency, index.sources, index.num_relations
    rules = rules.to(torch.device("cpu"))
    starts = rules.head.new_tensor(list(map(len, sources)))
    # As in AMIE, the more functional end speaks for a chain.
    side = (rules.answer == FREE) & (starts[rules.head] < starts[index.inverse(rules.head)])
    last = rules.body.gather(1, (rules.body[:, 1:] >= 0).sum(dim=1, keepdim=True))[:, 0]
    first = torch.where(side, index.inverse(last), rules.body[:, 0])
    # A fact is no evidence for itself.
    is_own = (rules.answer >= 0) & (rules.end == FREE) & (first == rules.head)
    key = torch.arange(rules.size, device="cpu") if apart else first
    tree = rules._replace(
        sides=torch.stack([~side, side], dim=1), end=rules.end.masked_fill(is_own, OTHER)
    ).prefix_tree(size, key[:, None].expand(-1, 2))
    rule, totals = tree.use // 2, np.zeros((rules.size, 3), np.int64)
    head = (rules.head + side * size).int().numpy()[rule]
    extent = np.zeros((max(rules.size, 2 * size), 2), np.int64)

    def walk(rel: int, larger: bool = False) -> None:
        # One entity must not use up the budget.
        walks = walks_for(graph, larger=larger, limit=max(budget // 100, 1000), insist=True)
        order = np.roll(sources[rel], seed * 1_000_003)
        keys = np.flatnonzero(first.numpy() == rel) if apart else np.array([rel])
        count_pairs(graph, tree, walks, keys, order, budget, head, totals, extent)
        if walks.state["overflow"][0]:
            totals[first.numpy()[rule] == rel] = 0
            walk(rel, larger=True)

    rels = first.unique().tolist()
    list(in_threads(walk, processes.own_share(rels) if shared else rels))
    table = torch.from_numpy(np.column_stack([totals[rule.argsort()], extent[key.numpy()]]))
    table = processes.summed(table.to(index.keys.device)).cpu() if shared else table
    support, body, judged, done, sampled = table.T
    scale = starts[first].clamp(min=1) / done.clamp(min=1).double()
    return Pairs(support, body, judged, scale, sampled > 0, index.sizes[rules.head % size])


def chain_measures(
    index: FactIndex, head: Tensor, body: Tensor, budget: int = 10_000
) -> list[Measures]:
    """The measures of the chains `head` `[n]` :- `body` `[n, k]`, with little work for each.

    Relations are directed, and `body` is padded with −1; `k` is at most 8.
    """
    size, free = index.num_relations, torch.full_like(head, FREE)
    body = torch.where(head[:, None] < size, body, reversed_chains(body, size))
    rules = RuleBank.on_all_sides(head % size, body, free, free, free, free)
    return count(index, rules, budget, shared=False, apart=True).measures()


def countable(rules: list[Rule], graph: KnowledgeGraph) -> RuleBank:
    """The table of the given `rules`, in an order that does not depend on theirs.

    A warning counts those that it changes, or leaves out.
    """
    table, others = RuleBank.from_rules(rules, graph)
    stricter, left_out = RuleBank.from_rules([replace(r, distinct=True) for r in others], graph)
    if changed := len(others) - len(left_out):
        logger.warning(
            "%d of the rules are counted with distinct variables, as chains are", changed
        )
    if left_out:
        logger.warning(
            "left out %d of %d rules, whose bodies are no path of up to %d atoms from a variable "
            "of the head, such as %s A g-rcbm takes any rule",
            *(len(left_out), len(rules), MAX_CHAIN, left_out[0]),
        )
    if rules and table.size + stricter.size == 0:
        raise InputError(f"the additive student can count none of the {len(rules)} rules")
    table = RuleBank.join([table, stricter])
    return table.select(lexsort([table.end, table.answer, *table.body.T, table.head]))


def measured(rules: RuleBank, graph: KnowledgeGraph, seed: int = 0, **options: Any) -> RuleBank:
    """`rules`, with the support and the confidence that they have in the evidence of `graph`.

    Args:
        options: any of `MiningOptions`; only `budget` and `effort` matter here.
    """
    pairs = _count_given(rules, graph, MiningOptions.checked(options).steps, seed)
    return pairs.with_confidences(rules._replace(support=pairs.all_support)).to(graph.device)


def with_measures(rules: RuleBank, graph: KnowledgeGraph, facts: Tensor) -> list[Rule]:
    """`rules` by name, with the estimates that their support and confidence stand for.

    Args:
        facts: `[relations]`, how many facts each relation had when they were counted.
    """
    cases = (rules.support / rules.confidence - DOUBT).round().nan_to_num(1).clamp(min=1)
    whole = facts.to(rules.head)[rules.head % len(facts)].clamp(min=1), cases
    shares = ((rules.support.double() / size).clamp(max=1).tolist() for size in whole)
    measures = map(Measures, rules.support.tolist(), *shares, repeat(None), repeat(True))
    return [replace(r, measures=own) for r, own in zip(rules.named(graph), measures, strict=True)]


def reweighed(rules: Sequence[Rule], graph: KnowledgeGraph) -> list[Rule]:
    """`rules`, where those with a miner's weight have the figures of the evidence of `graph`."""
    table, fits = RuleBank.encode(rules, graph)
    pairs = _count_given(table, graph, BUDGET, seed=0)
    figures = zip(pairs.weight.tolist(), pairs.measures(), strict=True)
    found = [next(figures) if own else (0, None) for own in fits]
    return [
        rule
        if rule.weight is None or not (own or rule.distinct)
        else replace(rule, weight=weight or _UNSUPPORTED, measures=own)
        for rule, (weight, own) in zip(rules, found, strict=True)
    ]


def mirror_test(graph: KnowledgeGraph) -> Callable[[RuleBank], Tensor]:
    """Tells which rules `[n]` would prove a fact from its own mirror, which is held out with it."""
    if len(graph.valid_triples) == 0:
        return lambda rules: torch.zeros_like(rules.sides[:, 0])
    mirrors, group, size = find_mirrors(graph.triples), mirror_groups(graph), graph.num_relations
    apart = mirrors.kind[group[mirrors.fact] != group[mirrors.mirror]]
    own, other = mirrors.relations[apart.bincount(minlength=len(mirrors.relations)) == 0].T
    tied = torch.cat([own * 2 * size + other + size, (own + size) * 2 * size + other])

    def is_from_mirror(rules: RuleBank) -> Tensor:
        same_pair = (rules.body[:, 1] < 0) & ((rules.end < 0) | (rules.end == rules.answer))
        return same_pair & torch.isin(rules.head * 2 * size + rules.body[:, 0], tied.to(rules.head))

    return is_from_mirror


def _count_given(rules: RuleBank, graph: KnowledgeGraph, budget: int, seed: int) -> Pairs:
    rules.check(graph)
    pairs = count(FactIndex.from_graph(graph), rules, budget, seed)
    return pairs._replace(support=pairs.support * ~mirror_test(graph)(rules).cpu())
