"""A model's MRR after something that it should rest on, or should not, is taken away."""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from kgreason.data import FactIndex, KnowledgeGraph, Queries, TypeFilter
from kgreason.data.triples import renumber
from kgreason.evaluation.evaluator import Evaluator, Scorer
from kgreason.logic import Proof
from kgreason.models import LinkPredictor
from kgreason.ops import seeded_hash

_FACTS_OF_A_SMALL_GRAPH = 25


class Interventions:
    """Asks `model` about `triples` `[n, 3]`: their `2n` queries are for tails, then for heads.

    A set of facts for each query is a matrix `[2n, k]` of fact ids, padded with −1.
    """

    def __init__(self, model: LinkPredictor, graph: KnowledgeGraph, triples: Tensor) -> None:
        self.model, self.graph, self.triples = model, graph, triples
        self.index, self.evaluator = FactIndex.from_graph(graph), Evaluator(graph, triples)

    def facts_of(self, shown: Sequence[Sequence[Proof]]) -> Tensor:
        """The facts of each query's proofs, less those that only speak against the answer."""
        entities, relations, rows = self.graph.entity_ids(), self.graph.relation_ids(), []
        for proofs in shown:
            steps = (step for proof in proofs if proof.score > 0 for step in proof.walk())
            atoms = sorted({step.atom for step in steps if step.kind == "fact"})
            ids = [(entities[str(h)], relations[r], entities[str(t)]) for h, r, t in atoms]
            rows.append(self.index.lookup(*self.triples.new_tensor(ids).view(-1, 3).T.contiguous()))
        return _padded(rows)

    def random_like(self, facts: Tensor) -> Tensor:
        """As many facts for each query, drawn from those of its entity and of its answer."""
        head, _, tail, _ = Queries.from_triples(self.triples, self.graph.num_relations)
        rows, counts = [], (facts >= 0).sum(dim=1).tolist()
        for seed, (ends, count) in enumerate(
            zip(torch.stack([head, tail], 1), counts, strict=True)
        ):
            near = self.index.fact[self.index.span(ends).expand()[1]].unique()
            rows.append(near[seeded_hash(seed, near).argsort(stable=True)[:count]])
        return _padded(rows)

    def without(self, facts: Tensor) -> float:
        return _mrr(self.evaluator.ranks(self.model, facts))

    def with_only(self, facts: Tensor) -> float:
        """A few queries share a small graph, in which each hides the facts of the others."""
        size, ranks = len(self.triples), []
        for rows in torch.arange(size, device=facts.device).split(_FACTS_OF_A_SMALL_GRAPH):
            own = facts[torch.cat([rows, rows + size])]
            kept = own[own >= 0].unique()
            small = TypeFilter.carry_over(self.graph, self.graph.replace(self.graph.triples[kept]))
            is_own = (kept[None, :, None] == own[:, None, :]).any(dim=2)
            hide = _padded([(~row).nonzero()[:, 0] for row in is_own])
            evaluator = self.evaluator.about(self.triples[rows])
            ranks.append(evaluator.ranks(self.model.with_evidence(small), hide))
        return _mrr(torch.cat(ranks))

    def gates_alone(self) -> float | None:
        if self.model.predict_unproved(*self.triples[:1, :2].T.contiguous()) is None:
            return None
        return _mrr(self.evaluator.ranks(cast(Scorer, self.model.predict_unproved)))

    def renamed(self) -> float:
        """A model with a vector for each entity has no new ones, so it gets them mixed up."""
        graph, size = self.graph, self.graph.num_entities
        ids = torch.arange(size + len(graph.unseen_entities), device=graph.device)
        new = torch.cat([seeded_hash(1, ids[:size]).argsort(stable=True), ids[size:]])
        graph = graph.replace(renumber(graph.triples, new), **graph.triples_apart(new))
        if "entity_type" in graph:
            graph.entity_type = graph.entity_type[new[:size].argsort()]
        if self.model.inductive:
            longest = max(graph.entity_names, key=len)
            graph.entity_names = [f"{longest} {number}" for number in range(size)]
        return _mrr(
            Evaluator(graph, renumber(self.triples, new)).ranks(self.model.with_evidence(graph))
        )


def _padded(rows: list[Tensor]) -> Tensor:
    matrix = pad_sequence(rows, batch_first=True, padding_value=-1)
    return torch.nn.functional.pad(matrix, (0, 1), value=-1)


def _mrr(ranks: Tensor) -> float:
    return float(ranks.reciprocal().mean())
