"""What a student needs from the black box that it imitates."""

import inspect
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn.functional import normalize

from kgreason import memory
from kgreason.data import FactIndex, KnowledgeGraph, Queries, TypeFilter
from kgreason.models.base import LinkPredictor, rule_out
from kgreason.models.calibration import platt_scaling, ranking_sample

DEFAULT_TEACHER, NO_TEACHER = "complex", "none"

_ATOMS_AT_ONCE = 2**11


class Teacher(LinkPredictor):
    """A model that scores and embeds any atom, and turns its scores into probabilities.

    A subclass gives `score_all` and `embed_and_score`. This class rules out answers of
    the wrong type, and the query's own entity where its relation has no loop in the evidence.
    A teacher that reads the facts when it scores adds the argument `hide` to both methods, and
    gets it as in `predict`.

    Attributes:
        is_foreign: it is trained and saved elsewhere, as by another library.
        embeds_atoms: whether its atom embeddings say anything.
    """

    is_foreign: ClassVar[bool] = False
    embeds_atoms: ClassVar[bool] = True

    has_loops: Tensor
    calibration: Tensor

    def __init__(self, graph: KnowledgeGraph, **options: Any) -> None:
        super().__init__(graph, **options)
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
        scores = _hiding(self.score_all, hide, head, rel)
        return rule_out(scores, head, rel, self.has_loops, self.types)

    def shown_scores(self, score: Tensor) -> Tensor:
        return self.log_odds(score).sigmoid()

    def beliefs(self, row: Tensor, score: Tensor, rows: int) -> tuple[Tensor, Tensor]:
        return score, score

    @property
    def reads_facts(self) -> bool:
        """Whether it scores by the evidence, and so has to be told which facts to hide."""
        return _takes_hide(self.score_all)

    @property
    def is_calibrated(self) -> bool:
        return self.calibration.tolist() != [1.0, 0.0]

    def log_odds(self, scores: Tensor) -> Tensor:
        """The calibrated log-odds of `scores`, of any shape."""
        return self.calibration[0] * scores + self.calibration[1]

    def probability(
        self, head: Tensor, rel: Tensor, tail: Tensor, hide: Tensor | None = None
    ) -> Tensor:
        """The chance `[n]` that each `tail` is the missing answer of its query.

        `head`, `rel` and `tail` are `[n]`, and `hide` is as in `predict`.
        """
        chunks = [column.split(_ATOMS_AT_ONCE) for column in (head, rel, tail)]
        hidden = [None] * len(chunks[0]) if hide is None else hide.split(_ATOMS_AT_ONCE)
        scores = torch.cat(
            [
                _hiding(self.embed_and_score, *chunk)[1]
                for chunk in zip(hidden, *chunks, strict=True)
            ]
        )
        possible = ((head != tail) | self.has_loops[rel]) & self.types.allows(rel, tail)
        return self.log_odds(scores).sigmoid() * possible

    @torch.no_grad()
    def best_guesses(
        self,
        head: Tensor,
        rel: Tensor,
        top: int,
        known: tuple[Tensor, Tensor],
        hide: Tensor | None = None,
        floor: float = 0.0,
    ) -> tuple[Tensor, Tensor]:
        """The entities and probabilities, both `[batch, top]`, of each query's best answers.

        Args:
            head, rel: `[batch]`.
            known: the rows and entities, both `[n]`, of answers to leave out.
            hide: as in `predict`.
            floor: a lower probability is returned as 0, with any entity.
        """
        (row, entity), size = known, memory.queries_at_once(self.graph.num_entities)
        guesses = head.new_zeros(len(head), top := min(top, self.graph.num_entities))
        belief = guesses.to(self.calibration)
        for start in range(0, len(head), size):
            rows: slice | Tensor = slice(start, start + size)
            scores = self.predict(head[rows], rel[rows], None if hide is None else hide[rows])
            here = (row >= start) & (row < start + size)
            scores[row[here] - start, entity[here]] = -torch.inf
            if floor:  # Most goals have no likely answer, and a maximum is ten times as fast.
                likely = (self.shown_scores(scores.amax(dim=1)) >= floor).nonzero()[:, 0]
                rows, scores = likely + start, scores[likely]
            best, guesses[rows] = scores.topk(top)
            belief[rows] = self.shown_scores(best).to(belief)
        return guesses, belief * (belief >= floor)

    def best_shares(self, asked: Queries, known: FactIndex, top: int) -> tuple[Tensor, Tensor]:
        """The best answers that are not `known`, and their shares of 1; both are `[batch, top]`."""
        answers = known.neighbors(asked.head, asked.rel, asked.hide)
        guesses, belief = self.best_guesses(asked.head, asked.rel, top, answers, asked.hide)
        return guesses, normalize(belief, p=1, dim=1)

    @torch.no_grad()
    def calibrate(self, held_out: Queries, known: FactIndex) -> None:
        """Fits a sigmoid that tells the held-out answers from the entities that answer nothing."""
        samples, size = [], memory.queries_at_once(self.graph.num_entities)
        rows = torch.arange(len(held_out.head), device=self.device)
        for batch in map(held_out.select, rows.split(size)):
            scores = self.predict(batch.head, batch.rel, batch.hidden)
            samples.append(
                ranking_sample(scores, batch.tail, known.neighbors(batch.head, batch.rel))
            )
        self.calibration.copy_(platt_scaling(*map(torch.cat, zip(*samples, strict=True))))


def teacher_of(model: LinkPredictor) -> Teacher | None:
    """The model's teacher or, if it has none and could be one, the model itself."""
    return next((one for one in (model.teacher, model) if isinstance(one, Teacher)), None)


def _hiding(method: Callable[..., Any], hide: Tensor | None, *arguments: Tensor) -> Any:
    """Calls `method`, with `hide` if it asks for that."""
    return method(*arguments, hide=hide) if _takes_hide(method) else method(*arguments)


def _takes_hide(method: Callable[..., Any]) -> bool:
    return "hide" in inspect.signature(method).parameters
