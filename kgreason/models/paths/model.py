"""The path network as a `LinkPredictor`."""

import copy
import logging
import math
from collections.abc import Sequence
from contextlib import nullcontext
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor

from kgreason.data import KnowledgeGraph, Queries, TypeFilter, facts_like_validation
from kgreason.data.fact_index import as_matrix
from kgreason.logic import Proof, Rule
from kgreason.models.base import LinkPredictor, Proved, belief_in_points, rule_out, sparse_scores
from kgreason.models.paths.examples import balanced_examples
from kgreason.models.paths.neighbors import Neighbors
from kgreason.models.paths.network import PathNetwork
from kgreason.models.paths.options import PathOptions, plan
from kgreason.models.paths.prover import Prover
from kgreason.models.paths.rules import rules_in_use
from kgreason.models.paths.search import Search
from kgreason.models.paths.striking import Chain, chains_of
from kgreason.models.run import Run
from kgreason.models.teacher import Teacher
from kgreason.nn import PathConv
from kgreason.ops.threads import threads_for_loops

logger = logging.getLogger(__name__)

_WARM_UP_STEPS = 20
_LONGEST_EPOCH = 10**6
_TEACHERS_GUESSES = 16
# Up to this many entities, dense scores are faster to rank than sparse ones.
_MOST_DENSE = 2**16


class PathModel(LinkPredictor):
    """Passes messages out from the query's entity over a small frontier, and scores who gets them.

    A score is the sum of the points of all walks to the answer, plus a prior from the answer's own
    facts. There are no entity embeddings, so the model also works on entities that are new.

    Args:
        teacher: trained and calibrated; its beliefs then are a part of each query's target.
        layer: `PathConv` or a subclass.
        options: any of `PathOptions`.

    Attributes:
        examples: `[n]`, the ids of the facts that it may learn from; None for all.
    """

    Options = PathOptions
    section = "paths"
    takes = ("teacher",)
    hosts = PathConv
    layer_class: type[PathConv] = PathConv
    network_class: type[Any] = PathNetwork

    options: PathOptions
    teacher: Teacher | None
    network: PathNetwork
    has_loops: Tensor
    _search: Search | None

    def __init__(
        self,
        graph: KnowledgeGraph,
        teacher: Teacher | None = None,
        layer: type[PathConv] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(graph, layer=layer, **options)
        self.teacher = teacher and teacher.eval()
        # A teacher that follows paths too has nothing to say where there is none.
        self._teacher_guesses = teacher is not None and not teacher.gives_proofs
        self.examples: Tensor | None = None
        with graph.device:
            shape = 2 * graph.num_relations, self.options.channels, self.options.hops
            self.network = self.network_class(self.make_layer(*shape))
        self._struck: frozenset[Chain] = frozenset()
        self.register_buffer("has_loops", graph.has_loops())
        self._forget_evidence()

    @classmethod
    def defaults(cls, graph: KnowledgeGraph, seconds: float | None = None) -> dict[str, Any]:
        return plan(graph, seconds)

    @classmethod
    def build(cls, run: Run) -> Self:
        options = cls.defaults(run.graph, run.time) | run.options
        model = cls._assembled(run.graph, run.layer, run.teacher(), options)
        model.examples = facts_like_validation(run.graph, run.seed)
        with threads_for_loops() if model.network.is_fused else nullcontext():
            return run.train(model)

    @property
    def layer(self) -> PathConv:
        return self.network.layer

    @property
    def search(self) -> Search:
        """Built at its first use: a loaded model may get other evidence, or no query at all."""
        if self._search is None:
            with torch.inference_mode(False):
                self._search = Search(self.graph, self.options, self.has_loops).to(self.device)
            if (largest := self._search.fused.largest_run) > self.options.fanout:
                logger.info(
                    "an entity has %d facts of one relation; a query follows an even sample of %d "
                    "of them, and the `fanout` setting raises that",
                    *(largest, self.options.fanout),
                )
        return self._search

    @property
    def neighbors(self) -> Neighbors:
        return self.search.neighbors

    @property
    def about(self) -> str:
        return (
            "It follows chains of facts outward from the entity in question, and has learned what "
            "each kind of chain is worth. A score adds up the chains that reach the answer, and "
            "what the answer's own facts say about it."
        )

    @property
    def inductive(self) -> bool:
        return True

    @property
    def sums_proofs(self) -> bool:
        return True

    @property
    def measures_its_evidence(self) -> bool:
        return True

    @property
    def guesser(self) -> LinkPredictor:
        return (self._teacher_guesses and super().guesser) or _Prior(self)

    def training_queries(self) -> Queries:
        facts = balanced_examples(self.graph, self.examples)
        # An epoch may be longer than one pass over a small graph.
        wanted = min(self.options.epoch_size or 1, _LONGEST_EPOCH)
        repeats = math.ceil(wanted / max(2 * len(facts), 1))
        return Queries.from_facts(self.graph, facts.repeat(repeats))

    def queries_in_a_pass(self) -> int:
        return self.search.queries_at_once(self.network, self.options.batch_size)

    def loss(self, batch: Queries) -> Tensor:
        batch = _with_matrix(*batch)
        return self.search.loss(self.network, batch, *self._targets(batch)) / len(batch.head)

    def optimizer(self) -> torch.optim.Optimizer:
        trainable = [weight for weight in self.network.parameters() if weight.requires_grad]
        rate, decay = self.options.learning_rate, self.options.weight_decay
        return torch.optim.AdamW(trainable, rate, weight_decay=decay, fused=True)

    def learning_rate_factor(self, progress: float, step: int) -> float:
        return min((step + 1) / _WARM_UP_STEPS, 1, 2 * (1 - progress))

    @torch.no_grad()
    def predict(self, head: Tensor, rel: Tensor, hide: Tensor | None = None) -> Tensor:
        queries, shape = _with_matrix(head, rel, head, hide), (len(head), self.graph.num_entities)
        parts = self.search.answers(self.network, queries)
        if self.types.active:
            parts = (tuple(x[self.types.allows(rel[p[0]], p[1])] for x in p) for p in parts)
        if shape[1] > _MOST_DENSE and len(head):
            row, entity, score = map(torch.cat, zip(*parts, strict=True))
            scores = sparse_scores(row, entity, score, shape)
        else:
            scores = next(self.network.parameters()).new_full(shape, -torch.inf)
            for row, entity, score in parts:
                scores.view(-1).index_copy_(0, row * shape[1] + entity, score)
        return self._prover.less_struck(queries, scores) if self._struck else scores

    def beliefs(self, row: Tensor, score: Tensor, rows: int) -> tuple[Tensor, Tensor]:
        belief = belief_in_points(score, self.graph.num_entities)
        return belief, super().beliefs(row, score, rows)[1]

    @torch.no_grad()
    def predict_unproved(self, head: Tensor, rel: Tensor) -> Tensor:
        """The prior alone."""
        scores = self.network.all_priors(self.neighbors, rel)
        return rule_out(scores, head, rel, self.has_loops, self.types)

    @torch.no_grad()
    def explain(
        self, head: Tensor, rel: Tensor, tail: Tensor, hide: Tensor | None = None, top: int = 1
    ) -> list[list[Proof]]:
        """One proof for each chain rule, with its strongest path. The first has the prior as its
        context, and is the most reliable rule among those with a real share of the score."""
        if top < 1 or len(head) == 0:
            return [[] for _ in range(len(head))]
        return self._prover.explain(_with_matrix(head, rel, tail, hide), top)

    @torch.no_grad()
    def best_proved(
        self, head: Tensor, rel: Tensor, skip: tuple[Tensor, Tensor], top: int, proofs: int
    ) -> Proved | None:
        if (type(self).predict, type(self).explain) != (PathModel.predict, PathModel.explain):
            return None
        return self._prover.best(_with_matrix(head, rel, head, None), skip, top, proofs)

    def without_rules(self, rules: Sequence[Rule]) -> Self:
        """A rule's points are taken off the scores. The network itself stays as it is."""
        twin = copy.copy(self)
        twin._struck = self._struck | chains_of(rules, self.graph)
        vars(twin).pop("_prover", None)
        return twin

    def learned(self, relation: int | None = None) -> list[tuple[Rule, dict[str, float]]]:
        """The rules that prove a fixed sample of the facts, each hidden from its own proof."""
        return rules_in_use(self, relation)

    def with_evidence(self, graph: KnowledgeGraph) -> Self:
        twin = super().with_evidence(graph)
        twin.examples = None
        twin._forget_evidence()
        return twin

    def _forget_evidence(self) -> None:
        self.types = TypeFilter(self.graph)
        self.register_module("_search", None)
        vars(self).pop("_prover", None)

    @cached_property
    def _prover(self) -> Prover:
        return Prover(self.graph, self.network, self.search, self.types, self._struck)

    def _targets(self, batch: Queries) -> tuple[Tensor, Tensor]:
        """The right answers `[batch, k]`, and each one's share `[batch, k]` of its query."""
        targets, share = batch.tail[:, None].contiguous(), self.options.teacher_share
        shares = self.network.profile.new_ones(targets.shape)
        if self.teacher is None or share == 0:
            return targets, shares
        guesses, belief = self.teacher.best_shares(batch, self.neighbors.index, _TEACHERS_GUESSES)
        belief = share * belief
        own = 1 - belief.sum(dim=1, keepdim=True)
        return torch.cat([targets, guesses], dim=1), torch.cat([own, belief], dim=1)


class _Prior(LinkPredictor):
    """Guesses by what an answer's own facts say, where `model` finds no path."""

    def __init__(self, model: PathModel) -> None:
        super().__init__(model.graph)
        self.model = model

    def predict(self, head: Tensor, rel: Tensor, hide: Tensor | None = None) -> Tensor:
        return self.model.predict_unproved(head, rel)

    def beliefs(self, row: Tensor, score: Tensor, rows: int) -> tuple[Tensor, Tensor]:
        return self.model.beliefs(row, score, rows)


def _with_matrix(head: Tensor, rel: Tensor, tail: Tensor, hide: Tensor | None) -> Queries:
    """The queries, each column `[batch]`, with `hide` as `[batch, k]`."""
    hide = torch.full_like(head, -1) if hide is None else hide
    return Queries(head, rel, tail, as_matrix(hide))
