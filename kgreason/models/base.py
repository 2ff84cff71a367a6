"""What the trainer, the evaluator and the reasoner need from any model."""

import copy
import math
from abc import ABC, abstractmethod
from typing import Self

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor

from kgreason.data import FactIndex, KnowledgeGraph, Queries
from kgreason.logic import Proof
from kgreason.ops import group_rows
from kgreason.utils import Options

MAX_WIDTH = 2**14
MAX_DRAWS = 10**6


class TrainingOptions(Options):
    """How the training loop runs a model.

    Attributes:
        epochs: the most epochs to run.
        patience: stop after this many epochs with no better validation MRR. None trains for the
            whole plan.
        epoch_size: draw only this many of the training queries for each epoch.
        decay: multiplies the learning rate after each epoch with no better validation MRR.
        averaging: validate and keep a running mean of the weights of the latest steps.
        clip_norm: scales a step's gradient down to this norm.
    """

    epochs: PositiveInt = 100
    patience: PositiveInt | None = 5
    batch_size: int = Field(256, ge=4)
    epoch_size: int | None = Field(None, ge=4)
    learning_rate: PositiveFloat = 0.1
    decay: float = Field(1.0, gt=0, le=1)
    averaging: bool = False
    clip_norm: PositiveFloat | None = None


class LinkPredictor(torch.nn.Module, ABC):
    """A model that answers queries `(head, rel, ?)`; `rel = r + R` asks for the head of `r`.

    Attributes:
        graph: the evidence. The held-out facts never reach a model.
    """

    options: TrainingOptions

    def __init__(self, graph: KnowledgeGraph) -> None:
        super().__init__()
        self.graph = graph.evidence_only()

    @property
    def device(self) -> torch.device:
        return next(self.buffers()).device

    @property
    def gives_proofs(self) -> bool:
        return False

    @property
    def inductive(self) -> bool:
        """Whether the model can reason about entities that it was not trained on."""
        return False

    @property
    def sums_proofs(self) -> bool:
        """Whether an answer's score adds up its proofs, and is not that of the best alone."""
        return False

    @abstractmethod
    def predict(self, head: Tensor, rel: Tensor, hide: Tensor | None = None) -> Tensor:
        """Scores every entity as an answer.

        Args:
            head, rel: `[batch]`.
            hide: `[batch]` or `[batch, k]` ids of facts that each query must not use, or −1.

        Returns:
            `[batch, entities]`, higher is better: dense, with −inf for what is ruled out, or
            sparse (coalesced COO), where whatever has no entry ranks below all that has one.
        """

    def explain(
        self, head: Tensor, rel: Tensor, tail: Tensor, hide: Tensor | None = None, top: int = 1
    ) -> list[list[Proof]]:
        """Up to `top` proofs, best first, that each of `tail` `[batch]` answers its query."""
        return [[] for _ in range(len(head))]

    def replay(self, proof: Proof, rel: int) -> float:
        """The score of `proof`, for a query of the relation `rel`, from the weights that the model
        lists and with none of its tensor code. NaN if a reader could not work it out."""
        return math.nan

    def beliefs(self, row: Tensor, score: Tensor, rows: int) -> tuple[Tensor, Tensor]:
        """The scores `[n]` of `rows` queries, by `row` `[n]`, as two numbers `[n]` in [0, 1].

        The first can be compared across queries. The second says how a query's answers compare.
        """
        return score, score

    def predict_unproved(self, head: Tensor, rel: Tensor) -> Tensor | None:
        """Dense scores `[batch, entities]` with every rule's body taken as true, if any."""
        return None

    def training_queries(self) -> Queries:
        """What to learn from. Each query hides its own fact."""
        return Queries.from_triples(self.graph.triples, self.graph.num_relations, evidence=True)

    def queries_in_a_pass(self) -> int:
        """The most queries for one call of `loss`. A larger batch sums the gradients of several."""
        return self.options.batch_size

    @abstractmethod
    def loss(self, batch: Queries) -> Tensor:
        """The scalar training loss."""

    def optimizer(self) -> torch.optim.Optimizer:
        trainable = [parameter for parameter in self.parameters() if parameter.requires_grad]
        return torch.optim.Adam(trainable, lr=self.options.learning_rate)

    def learning_rate_factor(self, progress: float, step: int) -> float:
        """Multiplies the learning rate of `step`, from 0, when `progress` of the plan is done."""
        return 1.0

    def train(self, mode: bool = True) -> Self:
        """A model within this one is trained already, and stays in evaluation mode."""
        super().train(mode)
        for module in self.modules():
            if isinstance(module, LinkPredictor) and module is not self:
                module.eval()
        return self

    def calibrate(self, held_out: Queries, known: FactIndex) -> None:
        """Runs once after training, with validation queries and all facts known to be true."""

    def with_evidence(self, graph: KnowledgeGraph) -> Self:
        """The model, sharing its weights, on other facts.

        `graph` has the same relations and, unless the model is `inductive`, the same entities.
        """
        twin = copy.copy(self)
        twin._modules = dict(self._modules)
        twin.graph = graph.evidence_only()
        return twin


def sparse_scores(row: Tensor, entity: Tensor, score: Tensor, shape: tuple[int, int]) -> Tensor:
    """What `predict` returns for distinct cells `row`, `entity` `[n]` with their `score` `[n]`."""
    order, _ = group_rows([row, entity])
    return torch.sparse_coo_tensor(
        torch.stack([row, entity])[:, order],
        score[order],
        shape,
        device=score.device,
        is_coalesced=True,
        check_invariants=False,
    )


def distinct_queries(head: Tensor, rel: Tensor, hide: Tensor | None) -> tuple[Tensor, Tensor]:
    """The first row of each distinct query in a batch, and each row's number among them."""
    hidden = [] if hide is None else (hide[:, None] if hide.dim() == 1 else hide).unbind(1)
    return group_rows([head, rel, *(column + 1 for column in hidden)])
