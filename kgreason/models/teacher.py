"""What a student needs from the black box that it imitates."""

from abc import abstractmethod

import torch
from torch import Tensor

from kgreason import memory
from kgreason.data import FactIndex, KnowledgeGraph, Queries, TypeFilter
from kgreason.models.base import LinkPredictor
from kgreason.models.calibration import platt_scaling, ranking_sample

_ATOMS_AT_ONCE = 2**11


class Teacher(LinkPredictor):
    """A model that scores and embeds any atom, and turns its scores into probabilities.

    A subclass gives `score_all` and `embed_and_score`. This class rules out answers of
    the wrong type, and the query's own entity where its relation has no loop in the evidence.
    """

    has_loops: Tensor
    calibration: Tensor

    def __init__(self, graph: KnowledgeGraph) -> None:
        super().__init__(graph)
        self.types = TypeFilter(graph)
        self.register_buffer("has_loops", graph.has_loops())
        self.register_buffer("calibration", torch.tensor([1.0, 0.0], device=graph.device))

    @abstractmethod
    def score_all(self, head: Tensor, rel: Tensor) -> Tensor:
        """The raw scores `[batch, entities]` of the queries `head`, `rel` `[batch]`."""

    @abstractmethod
    def embed_and_score(self, head: Tensor, rel: Tensor, tail: Tensor) -> tuple[Tensor, Tensor]:
        """The atom embeddings `[n, channels]` of single answers, and their raw scores `[n]`.

        All arguments are `[n]`.
        """

    def atom_embedding(self, head: Tensor, rel: Tensor, tail: Tensor) -> Tensor:
        """The embeddings `[n, channels]` alone; all arguments are `[n]`."""
        return self.embed_and_score(head, rel, tail)[0]

    def predict(self, head: Tensor, rel: Tensor, hide: Tensor | None = None) -> Tensor:
        scores = self.score_all(head, rel)
        own = scores.gather(1, head[:, None]).masked_fill(~self.has_loops[rel, None], -torch.inf)
        scores.scatter_(1, head[:, None], own)
        if self.types.active:
            scores.masked_fill_(~self.types.mask(rel), -torch.inf)
        return scores

    @property
    def is_calibrated(self) -> bool:
        return self.calibration.tolist() != [1.0, 0.0]

    def log_odds(self, scores: Tensor) -> Tensor:
        """The calibrated log-odds of `scores`, of any shape."""
        return self.calibration[0] * scores + self.calibration[1]

    def probability(self, head: Tensor, rel: Tensor, tail: Tensor) -> Tensor:
        """The chance `[n]` that each `tail` is the missing answer of its query; all are `[n]`."""
        chunks = zip(*(column.split(_ATOMS_AT_ONCE) for column in (head, rel, tail)), strict=True)
        scores = torch.cat([self.embed_and_score(*chunk)[1] for chunk in chunks])
        possible = ((head != tail) | self.has_loops[rel]) & self.types.allows(rel, tail)
        return self.log_odds(scores).sigmoid() * possible

    @torch.no_grad()
    def best_guesses(
        self, head: Tensor, rel: Tensor, top: int, known: tuple[Tensor, Tensor]
    ) -> tuple[Tensor, Tensor]:
        """The entities and probabilities, both `[batch, top]`, of each query's best answers.

        Args:
            head, rel: `[batch]`.
            known: the rows and entities, both `[n]`, of answers to leave out.
        """
        (row, entity), size, parts = known, memory.queries_at_once(self.graph.num_entities), []
        for start in range(0, len(head), size):
            scores = self.predict(head[start : start + size], rel[start : start + size])
            here = (row >= start) & (row < start + size)
            scores[row[here] - start, entity[here]] = -torch.inf
            parts.append(scores.topk(min(top, self.graph.num_entities)))
        scores, guesses = map(torch.cat, zip(*parts, strict=True))
        return guesses, self.log_odds(scores).sigmoid()

    @torch.no_grad()
    def calibrate(self, held_out: Queries, known: FactIndex) -> None:
        """Fits a sigmoid that tells the held-out answers from the entities that answer nothing."""
        samples, size = [], memory.queries_at_once(self.graph.num_entities)
        rows = torch.arange(len(held_out.head), device=self.device)
        for batch in map(held_out.select, rows.split(size)):
            scores = self.predict(batch.head, batch.rel)
            samples.append(
                ranking_sample(scores, batch.tail, known.neighbors(batch.head, batch.rel))
            )
        self.calibration.copy_(platt_scaling(*map(torch.cat, zip(*samples, strict=True))))


def teacher_of(model: LinkPredictor) -> Teacher | None:
    """The teacher of a model with proofs, if it has one, or else the model itself."""
    return model if isinstance(model, Teacher) else getattr(model, "teacher", None)
