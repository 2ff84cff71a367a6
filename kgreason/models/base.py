"""What the trainer, the evaluator and the reasoner need from any model."""

import copy
import inspect
import logging
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import chain
from typing import Any, ClassVar, Literal, NamedTuple, Self

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import cross_entropy

from kgreason.data import FactIndex, KnowledgeGraph, Queries, TypeFilter
from kgreason.data.fact_index import as_matrix
from kgreason.errors import InputError
from kgreason.logic import Proof, Rule
from kgreason.models.run import Run, Saved
from kgreason.ops import group_rows, scatter_max
from kgreason.utils import Options, keywords_of

logger = logging.getLogger(__name__)

MAX_WIDTH = 2**14
MAX_DRAWS = 10**6
# Flattens the sigmoid, so that sure answers do not all look alike.
_POINTS_OF_A_LOG_ODD = 3


class TrainingOptions(Options):
    """How the training loop runs a model.

    Attributes:
        epochs: the most epochs to run.
        patience: stop after this many epochs with no better validation MRR. None trains for the
            whole plan.
        keep: the epoch whose weights stay: that of the best validation MRR, or the last.
        epoch_size: draw only this many of the training queries for each epoch.
        decay: multiplies the learning rate after each epoch with no better validation MRR.
        averaging: validate and keep a running mean of the weights of the latest steps.
        clip_norm: scales a step's gradient down to this norm.
    """

    epochs: PositiveInt = 100
    patience: PositiveInt | None = 5
    keep: Literal["best", "last"] = "best"
    batch_size: int = Field(256, ge=4)
    epoch_size: int | None = Field(None, ge=4)
    learning_rate: PositiveFloat = 0.1
    decay: float = Field(1.0, gt=0, le=1)
    averaging: bool = False
    clip_norm: PositiveFloat | None = None


class Proved(NamedTuple):
    """The `row`, `entity` and `score` `[n]` of answers, by row and best first, and their proofs."""

    row: Tensor
    entity: Tensor
    score: Tensor
    proofs: list[list[Proof]]


class LinkPredictor(torch.nn.Module, ABC):
    """A model that answers queries `(head, rel, ?)`; `rel = r + R` asks for the head of `r`.

    A subclass needs a constructor that takes the graph, and `predict`. With `explain` it gives
    proofs. Its settings are the fields of its `Options`, and those keywords of its constructor
    whose default is a number, a text or a truth value.

    Args:
        layer: the class of the layer, if the model `hosts` one; by default `layer_class`.
        options: any of `Options`, and of the keywords of `layer`; the rest come from `defaults`.

    Attributes:
        Options: the class of its settings.
        section: the section of a config file that holds them.
        takes: which of `fit`'s "teacher", "rules", "max_rules" and "reward" it can use.
        hosts: the base class of the layers that it runs, if it runs any.
        graph: the evidence. The held-out facts never reach a model.
        teacher: the trained model that it learned from or falls back on, if any.
        fixed_options: the settings that came from a subclass's constructor, not from its caller.
    """

    Options: ClassVar[type[TrainingOptions]] = TrainingOptions
    section: ClassVar[str] = "options"
    takes: ClassVar[tuple[str, ...]] = ()
    hosts: ClassVar[type[torch.nn.Module] | None] = None
    layer_class: type[torch.nn.Module] | None = None

    options: TrainingOptions
    teacher: "LinkPredictor | None"
    _passed: set[str]

    def __new__(cls, *arguments: Any, **options: Any) -> Self:
        model = super().__new__(cls)
        vars(model)["_passed"] = set(options)
        return model

    def __init__(
        self, graph: KnowledgeGraph, *, layer: type[torch.nn.Module] | None = None, **options: Any
    ) -> None:
        super().__init__()
        self.graph, self.layer_class = graph.evidence_only(), layer or self.layer_class
        schema = self.Options.extended(self.layer_keywords(self.layer_class))
        # A loaded model has all its settings, and `defaults` may go through the whole graph.
        is_complete = schema.model_fields.keys() <= options.keys()
        self.options = schema.checked(({} if is_complete else self.defaults(self.graph)) | options)
        self.fixed_options = (
            options.keys() - self._passed - set(keywords_of(type(self), LinkPredictor))
        )
        self.teacher = None
        self._guesser: list[LinkPredictor] = []  # In a list, to stay out of the state dict.

    @classmethod
    def defaults(cls, graph: KnowledgeGraph) -> dict[str, Any]:
        """The settings that suit `graph`, where they differ from those of `Options`."""
        return {}

    @classmethod
    def build(cls, run: Run) -> Self:
        """The trained model, for `fit`."""
        teacher = run.teacher() if "teacher" in cls.takes else None
        return run.train(cls._assembled(run.graph, run.layer, teacher, run.options))

    @classmethod
    def objection(cls, graph: KnowledgeGraph, rules: list[Rule]) -> str | None:
        """Why a model that `takes` rules cannot use these."""
        return None

    def saved_data(self) -> dict[str, Any]:
        """What `restore` needs beside the settings and the state dict: tensors and JSON values."""
        return {}

    @classmethod
    def restore(cls, saved: Saved) -> Self:
        """A model into which the saved state dict fits, for `load`."""
        return cls._assembled(saved.graph, saved.layer, saved.teacher, saved.options)

    @classmethod
    def create(cls, *arguments: Any, **options: Any) -> Self:
        """Calls the constructor, and records its own keywords among the settings."""
        parameters = inspect.signature(cls.__init__).parameters
        takes_all = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
        model = cls(
            *arguments, **{k: v for k, v in options.items() if takes_all or k in parameters}
        )
        keywords = keywords_of(cls, LinkPredictor)
        schema = type(model.options).extended(keywords)
        given = {name: value for name, value in options.items() if name in schema.model_fields}
        own = {name: given.get(name, default) for name, default in keywords.items()}
        model.options = schema.checked(given | model.options.model_dump(exclude_unset=True) | own)
        return model

    @classmethod
    def layer_keywords(cls, layer: type[torch.nn.Module] | None) -> dict[str, Any]:
        """The settings that `layer` adds, with their defaults."""
        return keywords_of(layer, cls.hosts) if layer and cls.hosts else {}

    def make_layer(self, *arguments: Any, **keywords: Any) -> Any:
        """An instance of `layer_class`, which gets its own settings too."""
        if self.layer_class is None:
            raise InputError(f"{type(self).__name__} needs the class of a layer")
        own = set(self.layer_keywords(self.layer_class))
        # A keyword that is named like one of the model's settings shares its value.
        own &= self.options.model_fields_set | self.Options.model_fields.keys()
        return self.layer_class(*arguments, **self.options.model_dump(include=own) | keywords)

    @property
    def device(self) -> torch.device:
        return next(chain(self.buffers(), self.parameters(), [self.graph.edge_index])).device

    @property
    def about(self) -> str:
        """A sentence or two for the report, on how the model reasons and what its proofs show."""
        return ""

    @property
    def gives_proofs(self) -> bool:
        return type(self).explain is not LinkPredictor.explain

    @property
    def learns_from_teacher(self) -> bool:
        """Whether a teacher guided the training, and does not merely serve for fallbacks."""
        return self.teacher is not None

    @property
    def guesser(self) -> "LinkPredictor | None":
        """The model that guesses where this one proves nothing; by default the teacher."""
        return self._guesser[0] if self._guesser else self.teacher

    @property
    def inductive(self) -> bool:
        """Whether the model can reason about entities that it was not trained on."""
        return False

    @property
    def sums_proofs(self) -> bool:
        """Whether an answer's score adds up its proofs, and is not that of the best alone."""
        return False

    @property
    def measures_its_evidence(self) -> bool:
        """Whether the measures of its proofs' rules count its present evidence, and no earlier."""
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

    def best_proved(
        self, head: Tensor, rel: Tensor, skip: tuple[Tensor, Tensor], top: int, proofs: int
    ) -> Proved | None:
        """What `predict` and then `explain` give for the `top` answers of `head`, `rel` `[batch]`,
        with ties in the order of the ids. None unless the model has a quicker way than those calls.

        Args:
            skip: the rows and entities, both `[m]`, to leave out. The known answers are among them.
        """
        return None

    def replay(self, proof: Proof, rel: int) -> float:
        """The score of `proof`, for a query of the relation `rel`, from the weights that the model
        lists and with none of its tensor code. NaN if a reader could not work it out."""
        return math.nan

    def score_of_proofs(self, scores: Sequence[float]) -> float:
        """The score of an answer whose proofs have these `scores`."""
        return sum(scores) if self.sums_proofs else max(scores)

    def learned(self, relation: int | None = None) -> list[tuple[Rule, dict[str, float]]]:
        """The model's rules, or those for `relation`, each with figures on what it learned."""
        raise InputError("this model has no rules")

    def without_rules(self, rules: Sequence[Rule]) -> Self:
        """The model, sharing its weights, in which `rules` add to no score, no proof and no list.

        A rule counts in any spelling. Those that the model lacks are ignored.
        """
        raise InputError("this model has no rules")

    def score_path(self, proof: Proof) -> Proof:
        """The path `proof`, with the score that the model gives it."""
        raise InputError("this model is not a walker: it cannot score a path")

    def shown_scores(self, score: Tensor) -> Tensor:
        """The scores `[n]` of `predict` as a user sees them, in the same order."""
        return score

    def beliefs(self, row: Tensor, score: Tensor, rows: int) -> tuple[Tensor, Tensor]:
        """The shown scores `[n]` of `rows` queries, by `row` `[n]`, as two numbers in [0, 1].

        The first can be compared across queries. The second says how a query's answers compare.
        By default, scores are taken for logits.
        """
        return score.sigmoid(), (score - scatter_max(score, row, rows)[0][row]).exp()

    def predict_unproved(self, head: Tensor, rel: Tensor) -> Tensor | None:
        """Dense scores `[batch, entities]` with every rule's body taken as true, if any."""
        return None

    def training_queries(self) -> Queries:
        """What to learn from. Each query hides its own fact."""
        return Queries.from_facts(self.graph)

    def queries_in_a_pass(self) -> int:
        """The most queries for one call of `loss`. A larger batch sums the gradients of several."""
        return self.options.batch_size

    def loss(self, batch: Queries) -> Tensor:
        """The scalar training loss; by default the cross-entropy of dense scores."""
        scores = self.predict(batch.head, batch.rel, batch.hide)
        if scores.is_sparse:
            raise InputError(f"{type(self).__name__} gives sparse scores, so it needs a `loss`")
        return cross_entropy(scores, batch.tail)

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
        if self.teacher is not None and graph.entity_names != self.graph.entity_names:
            twin.teacher, twin._guesser = None, [_Renumbered(self.teacher, graph)]
        elif self._guesser:
            twin._guesser = [_Renumbered(self._guesser[0], graph)]
        return twin

    @classmethod
    def _assembled(
        cls, graph: KnowledgeGraph, layer: type | None, teacher: Any, options: dict[str, Any]
    ) -> Self:
        parts = {"layer": layer, "teacher": teacher}
        given = {name: part for name, part in parts.items() if part is not None}
        return cls.create(graph.evidence_only(), **given, **options)


class _Renumbered(LinkPredictor):
    """`model` in the ids of `graph`. It knows nothing about the entities that it lacks."""

    def __init__(self, model: LinkPredictor, graph: KnowledgeGraph) -> None:
        super().__init__(graph)
        self.model, ids = model, model.graph.entity_ids()
        self.its_id = graph.edge_index.new_tensor([ids.get(n, -1) for n in graph.entity_names])

    def predict(self, head: Tensor, rel: Tensor, hide: Tensor | None = None) -> Tensor:
        known, ids = self.its_id >= 0, self.its_id.clamp(min=0)
        if len(strangers := head[~known[head]]):
            name = self.graph.entity_names[int(strangers[0])]
            logger.warning("the teacher has no guesses about a new entity, such as %r", name)
        scores = self.model.predict(ids[head], rel).index_select(1, ids)
        return scores.masked_fill_(~(known[head, None] & known), -torch.inf)

    def shown_scores(self, score: Tensor) -> Tensor:
        return self.model.shown_scores(score)

    def beliefs(self, row: Tensor, score: Tensor, rows: int) -> tuple[Tensor, Tensor]:
        return self.model.beliefs(row, score, rows)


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


def rule_out(
    scores: Tensor, head: Tensor, rel: Tensor, has_loops: Tensor, types: TypeFilter
) -> Tensor:
    """Bars answers of the wrong type, and a query's own entity unless its relation `has_loops`.

    `scores` `[batch, entities]` may be changed in place. `head` and `rel` are `[batch]`.
    """
    own = scores.gather(1, head[:, None]).masked_fill(~has_loops[rel, None], -torch.inf)
    # Autograd may need the scores as they were.
    scores = (scores.clone() if scores.requires_grad else scores).scatter_(1, head[:, None], own)
    return scores.masked_fill_(~types.mask(rel), -torch.inf) if types.active else scores


def belief_in_points(score: Tensor, num_entities: int) -> Tensor:
    """`[n]` in [0, 1], for `score` `[n]` from a softmax in which an unreached entity scores 0."""
    return ((score - math.log(num_entities)) / _POINTS_OF_A_LOG_ODD).sigmoid()


def distinct_queries(head: Tensor, rel: Tensor, hide: Tensor | None) -> tuple[Tensor, Tensor]:
    """The first row of each distinct query in a batch, and each row's number among them."""
    hidden = [] if hide is None else as_matrix(hide).unbind(1)
    return group_rows([head, rel, *(column + 1 for column in hidden)])
