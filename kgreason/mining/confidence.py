"""Estimates how often rules hold, by asking about a sample of the facts and the entities."""

import torch
from torch import Tensor

from kgreason.data import FactIndex, KnowledgeGraph, Queries, RuleBank
from kgreason.grounding.counting import Counter, Plan
from kgreason.utils import processes

_QUERIES = 100_000
_LEAST_ENTITIES = 100
_QUERIES_AT_ONCE = 512
_MOST_WALKS = 30_000
# Counted as wrong predictions of every rule, so that a few lucky hits do not make a perfect one.
DOUBT = 5


def measured(rules: RuleBank, graph: KnowledgeGraph, seed: int = 0) -> RuleBank:
    """`rules`, with the support and the confidence that they have in the evidence of `graph`."""
    rules.check(graph)
    index = FactIndex(graph.triples.cpu(), graph.num_entities, graph.num_relations)
    rules = rules.to(index.keys.device)
    counter, right = _one_side(index, rules), torch.zeros_like(rules.head)
    facts = _shuffled(index.num_facts, seed)[: _QUERIES // 2]
    queries = Queries.from_triples(index.triples, index.num_relations, evidence=True)
    for rows in _own_batches(torch.cat([facts, facts + index.num_facts]), counter):
        head, rel, tail, hide = queries.select(rows)
        counts = counter(head, rel, hide)
        right += (counts.use[counts.reach(tail)] // 2).bincount(minlength=rules.size)
    rules = rules._replace(support=processes.summed(right) * index.num_facts // len(facts))
    return rules._replace(confidence=confidence_of(index, rules, seed)).to(graph.device)


def confidence_of(index: FactIndex, rules: RuleBank, seed: int) -> Tensor:
    """`[rules]`: the share of each rule's conclusions that are facts, given its support."""
    size, directed = index.num_entities, 2 * index.num_relations
    asked = _shuffled(size, seed)[: max(_QUERIES // directed, _LEAST_ENTITIES)]
    counter, wrong = _one_side(index, rules), asked.new_zeros(2 * rules.size)
    queries = torch.cartesian_prod(torch.arange(directed, device="cpu"), asked)
    for batch in _own_batches(queries, counter):
        wrong += counter(batch[:, 1], batch[:, 0]).use.bincount(minlength=len(wrong))
    # A sample may miss the few entities that a rule is wrong about, so it gets one more.
    wrong = (processes.summed(wrong).view(-1, 2).sum(dim=1) + 1) * (size / len(asked)) - 1
    return rules.support / (rules.support + wrong + DOUBT)


def _own_batches(rows: Tensor, counter: Counter) -> tuple[Tensor, ...]:
    return processes.own_share(rows).split(counter.queries_at_once(_QUERIES_AT_ONCE))


def _one_side(index: FactIndex, rules: RuleBank) -> Counter:
    sides = rules.sides.clone()
    sides[:, 1] &= ~sides[:, 0]
    plan = Plan.from_bank(rules._replace(sides=sides), index.num_entities, index.num_relations)
    return Counter(index, plan, 1, _MOST_WALKS)


def _shuffled(size: int, seed: int) -> Tensor:
    return torch.randperm(size, generator=torch.Generator().manual_seed(seed), device="cpu")
