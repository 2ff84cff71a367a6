"""Models that were not made to be teachers, as teachers."""

import copy
from typing import TYPE_CHECKING, Self

import torch
from torch import Tensor
from torch_geometric.nn import KGEModel

from kgreason import memory
from kgreason.data import KnowledgeGraph, Queries
from kgreason.errors import InputError
from kgreason.logic import Proof
from kgreason.models.base import distinct_queries
from kgreason.models.paths import PathModel
from kgreason.models.run import Run
from kgreason.models.teacher import Teacher

if TYPE_CHECKING:
    from pykeen.models import ERModel
    from pykeen.triples import TriplesFactory

_ATOMS_AT_ONCE = 2**14


class _Adapter(Teacher):
    is_foreign = True

    def loss(self, batch: Queries) -> Tensor:
        raise InputError("an adapted model is trained by its own library")


class PathTeacher(_Adapter):
    """A trained path network. It has proofs to propose rules with, but no atom embeddings."""

    Options, section, hosts = PathModel.Options, PathModel.section, PathModel.hosts
    embeds_atoms = False

    def __init__(self, model: PathModel) -> None:
        super().__init__(model.graph)
        self.model = model

    @classmethod
    def build(cls, run: Run) -> Self:
        # With no weight left to learn, the second `train` only calibrates.
        return run.train(cls(PathModel.build(run).requires_grad_(False)))

    def score_all(self, head: Tensor, rel: Tensor, hide: Tensor | None = None) -> Tensor:
        scores = self.model.predict(head, rel, hide)
        if not scores.is_sparse:
            return scores
        dense = scores.values().new_full(scores.shape, -torch.inf)
        return dense.index_put_(tuple(scores.indices()), scores.values())

    def embed_and_score(
        self, head: Tensor, rel: Tensor, tail: Tensor, hide: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        first, query = distinct_queries(head, rel, hide)
        size = memory.queries_at_once(self.graph.num_entities)
        score = self.calibration.new_empty(len(tail))
        for number, rows in enumerate(filter(len, first.split(size))):
            scores = self.score_all(head[rows], rel[rows], None if hide is None else hide[rows])
            here = query // size == number
            score[here] = scores[query[here] % size, tail[here]]
        return score.new_empty(len(score), 0), score

    def explain(
        self, head: Tensor, rel: Tensor, tail: Tensor, hide: Tensor | None = None, top: int = 1
    ) -> list[list[Proof]]:
        return self.model.explain(head, rel, tail, hide, top)

    def with_evidence(self, graph: KnowledgeGraph) -> Self:
        twin = super().with_evidence(graph)
        twin.model = self.model.with_evidence(graph)
        return twin


class PyGTeacher(_Adapter):
    """A trained `torch_geometric.nn.KGEModel`. The atom embedding is `[h ⊙ t ; r]`.

    Args:
        graph: the model was trained on its `edge_index` and `edge_type`.
    """

    def __init__(self, model: KGEModel, graph: KnowledgeGraph) -> None:
        super().__init__(graph)
        if (model.num_nodes, model.num_relations) != (graph.num_entities, graph.num_relations):
            raise InputError(
                f"the model has {model.num_nodes} entities and {model.num_relations} relations, "
                f"but the graph has {graph.num_entities} and {graph.num_relations}"
            )
        self.model = model

    def score_all(self, head: Tensor, rel: Tensor) -> Tensor:
        width = self.graph.num_entities
        parts = [
            self.model(*self._as_stored(head[cell // width], rel[cell // width], cell % width))
            for cell in torch.arange(len(head) * width, device=head.device).split(_ATOMS_AT_ONCE)
        ]
        return torch.cat(parts).view(len(head), width)

    def embed_and_score(self, head: Tensor, rel: Tensor, tail: Tensor) -> tuple[Tensor, Tensor]:
        model, (head, rel, tail) = self.model, self._as_stored(head, rel, tail)
        atom = torch.cat([model.node_emb(head) * model.node_emb(tail), model.rel_emb(rel)], dim=1)
        return atom, model(head, rel, tail)

    def _as_stored(self, head: Tensor, rel: Tensor, tail: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        flip = rel >= self.graph.num_relations
        return tail.where(flip, head), rel % self.graph.num_relations, head.where(flip, tail)


class PyKEENTeacher(_Adapter):
    """A trained PyKEEN model. The atom embedding is `h ⊙ t`, from its first representation.

    Args:
        training: the triples that the model was trained on. Its ids are matched to those of
            `graph` by name.
    """

    entity_id: Tensor
    relation_id: Tensor

    def __init__(self, model: "ERModel", training: "TriplesFactory", graph: KnowledgeGraph) -> None:
        # The teacher's own evidence lets `fit` refuse to test it on facts that it has seen.
        _, seen = graph.encode(map(tuple, training.triples.tolist()))
        ours = (seen[:, [0, 2]].amax(1) < graph.num_entities) & (seen[:, 1] < graph.num_relations)
        super().__init__(graph.replace(seen[ours]))
        self.model = copy.copy(model)
        self.model.predict_with_sigmoid = False  # A saturated sigmoid would make ties.
        for kind, names, ids in (
            ("entity", graph.entity_names, training.entity_to_id),
            ("relation", graph.relation_names, training.relation_to_id),
        ):
            if missing := [name for name in names if name not in ids]:
                raise InputError(f"the PyKEEN model does not know the {kind} {missing[0]!r}")
            theirs = graph.edge_index.new_tensor([ids[name] for name in names])
            self.register_buffer(f"{kind}_id", theirs, persistent=False)

    def score_all(self, head: Tensor, rel: Tensor) -> Tensor:
        return self._scores(head, rel, None)[:, self.entity_id]

    def embed_and_score(self, head: Tensor, rel: Tensor, tail: Tensor) -> tuple[Tensor, Tensor]:
        table, answer = self.model.entity_representations[0], self.entity_id[tail]
        atom = table(self.entity_id[head]) * table(answer)
        atom = torch.view_as_real(atom) if atom.is_complex() else atom
        return atom.flatten(1), self._scores(head, rel, answer[:, None])[:, 0]

    def _scores(self, head: Tensor, rel: Tensor, answers: Tensor | None) -> Tensor:
        """`[batch, k]` for PyKEEN's ids `answers` `[batch, k]`, or for all of its entities."""
        count = self.graph.num_relations
        pairs = torch.stack([self.entity_id[head], self.relation_id[rel % count]], dim=1)
        width = self.model.num_entities if answers is None else answers.size(1)
        scores = self.calibration.new_empty(len(head), width)
        for for_heads in (False, True):
            asked = ((rel >= count) == for_heads).nonzero()[:, 0]
            for rows in filter(len, asked.split(max(1, 16 * _ATOMS_AT_ONCE // width))):
                among = None if answers is None else answers[rows]
                if for_heads:
                    scores[rows] = self.model.predict_h(pairs[rows].flip(1), heads=among)
                else:
                    scores[rows] = self.model.predict_t(pairs[rows], tails=among)
        return scores
