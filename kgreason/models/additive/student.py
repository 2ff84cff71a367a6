"""An R-CBM that sums its rules."""

import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Self

import torch
from torch import Tensor

from kgreason.data import (
    FREE,
    FactIndex,
    KnowledgeGraph,
    Queries,
    RuleBank,
    TypeFilter,
    facts_like_validation,
)
from kgreason.errors import InputError
from kgreason.grounding import Counter
from kgreason.grounding.plan import obstacle
from kgreason.logic import Proof, Rule
from kgreason.mining import measured, mine_bank
from kgreason.mining.groups import related
from kgreason.mining.measures import countable, with_measures
from kgreason.models.additive.bonus import Bonus
from kgreason.models.additive.context import Context
from kgreason.models.additive.options import AdditiveOptions, fitted_to
from kgreason.models.additive.proofs import read_proofs
from kgreason.models.base import (
    LinkPredictor,
    belief_in_points,
    distinct_queries,
    sparse_scores,
)
from kgreason.models.distillation import distil, rules_to_choose, teacher_to_distil
from kgreason.models.kge import EmbeddingOptions
from kgreason.models.run import Run, Saved
from kgreason.models.teacher import DEFAULT_TEACHER, Teacher
from kgreason.ops import ShrinkingAdagrad, segment_sum, take
from kgreason.ops.counts import Counts
from kgreason.ops.prefix_tree import PrefixTree
from kgreason.ops.rule_weights import combined, weighted_totals

logger = logging.getLogger(__name__)

_QUERIES_AT_ONCE = 128
# A teacher that teaches nothing is not worth hours on a large graph.
_QUERIES_OF_A_FALLBACK = 12_000_000
# A rule with constants has little evidence to multiply, so it learns faster: by this factor if
# many facts support it, and by half of it if `_DOUBT` do.
_PACE_OF_CONSTANTS = 2
_DOUBT = 10
# Adagrad starts as if it had seen this squared gradient, so one query cannot set a weight.
_CAUTION = 4.0
_LEAST_WEIGHT = 0.005
_LEAST_BONUS = 0.25


class AdditiveStudent(LinkPredictor):
    """Scores an answer as `Σ weight · log(1 + strength of the rule's groundings)`.

    Weights are signed, so a rule can speak against an answer, but only answers with a rule for them
    are scored. A rule has a weight for each direction of query, and a second pair of weights,
    trained with no constants, for a graph of other entities.

    Args:
        teacher: trained and calibrated; only `teacher_share` reads it.
        facts: `[n]`, the ids of the facts to learn from; by default all.
        options: any of `AdditiveOptions`.

    Attributes:
        among_strangers: few entities are those of training, so the second weights apply.
    """

    Options = AdditiveOptions
    section = "additive"
    takes = ("teacher", "rules", "max_rules")

    options: AdditiveOptions
    teacher: Teacher | None
    pace: Tensor
    counter: Counter
    _listed: tuple[object, dict[int, dict[Rule | None, dict[str, float]]]]

    def __init__(
        self,
        graph: KnowledgeGraph,
        rules: RuleBank,
        teacher: Teacher | None = None,
        *,
        facts: Tensor | None = None,
        **options: Any,
    ) -> None:
        super().__init__(graph, **options)
        rules.check(graph)
        self.rules = self._trained_rules = rules.to(graph.device)
        self.teacher, self.among_strangers = teacher and teacher.eval(), False
        self._facts, self._trained_names = facts, graph.entity_names
        self._index_evidence(rules.prefix_tree(graph.num_relations))
        self._trained_sizes = self.index.sizes
        if self.options.passage is None:
            queries = self.training_queries()
            sample = queries.select(slice(None, None, len(queries.head) // 256 + 1))
            self.options = fitted_to(self.options, self.counter, sample, self.rules)

        support, has_constant = self.rules.support.float(), self.rules.answer >= 0
        trust = support / (support + _DOUBT)
        pace = torch.where(has_constant, _PACE_OF_CONSTANTS * trust, 1)
        self.register_buffer(
            "pace", torch.stack([pace, pace * ~has_constant], dim=1)[:, None], False
        )
        self.shared = torch.nn.Parameter(support.new_zeros(rules.size, 1, 2))
        self.by_side = torch.nn.Parameter(support.new_zeros(rules.size, 2, 2))
        self.bonus, self.context = Bonus(self.rules), Context(graph)
        self._table: tuple[object, Tensor] = (None, support)

    @classmethod
    def build(cls, run: Run) -> Self:
        """Of mined rules, only the useful stay."""
        graph, teaches = run.graph, bool(run.options.get("teacher_share"))
        facts = facts_like_validation(graph, run.seed)
        given, teacher = run.rules, None
        if most := rules_to_choose(run):
            teacher = teacher_to_distil(run)
            given = distil(run, teacher, most, additive=True)
        if given is None:
            rules = run.mined(partial(mine_bank, graph, facts=facts, seed=run.seed))
        else:  # A file's own figures may have seen the facts that are held out here.
            rules = run.mined(partial(measured, countable(given, graph), graph, run.seed))
        if teacher is None:
            epochs = max(_QUERIES_OF_A_FALLBACK // (2 * graph.num_edges), 1)
            is_cut = not teaches and epochs < EmbeddingOptions.checked({}).epochs
            teacher = run.teacher(
                DEFAULT_TEACHER, required=teaches, **{"epochs": epochs} if is_cut else {}
            )
        student = cls.create(graph, rules, teacher, facts=facts, **run.options)
        if rules.size:
            run.train(student)
        student = student.pruned() if given is None else student
        if student.rules.size == 0:
            logger.warning(
                "no rule was found, so nothing can be proved; the graph needs more facts"
            )
        return student

    @classmethod
    def objection(cls, graph: KnowledgeGraph, rules: list[Rule]) -> str | None:
        # A miner's file is meant for a model like this one, even if a few of its rules are not.
        others = [rule for rule in RuleBank.from_rules(rules, graph)[1] if not rule.looks_mined]
        if not others:
            return None
        return (
            f"the additive student cannot count {len(others)} of the rules, such as {others[0]} "
            "Its chains need distinct variables; a g-rcbm takes any rule"
        )

    def saved_data(self) -> dict[str, Any]:
        return {f"rules.{name}": column for name, column in self.rules._asdict().items()}

    @classmethod
    def restore(cls, saved: Saved) -> Self:
        if "lead.scale" in saved.weights:  # Format 1.
            saved.weights["bonus.scale"] = saved.weights.pop("lead.scale")
            saved.data["rules.pca_confidence"] = saved.data["rules.confidence"] * 0
        rules = RuleBank(*(saved.data[f"rules.{name}"] for name in RuleBank._fields))
        return cls.create(saved.graph, rules, saved.teacher, **saved.options)

    @property
    def about(self) -> str:
        return (
            "It reasons with rules, so every suggestion comes with a proof that you can check. "
            "Each rule adds points for or against a suggestion, and the proof shown is the rule "
            "that adds most."
        )

    @property
    def learns_from_teacher(self) -> bool:
        return self.options.teacher_share > 0 or bool(self.teacher and self.options.max_rules)

    @property
    def sums_proofs(self) -> bool:
        return True

    def replay(self, proof: Proof, rel: int) -> float:
        relation, side = rel % self.graph.num_relations, rel // self.graph.num_relations
        if self._listed[0] != (state := (*self._version_of_weights, self.bonus.scale._version)):
            self._listed = state, {}
        if relation not in (listed := self._listed[1]):
            listed[relation] = dict(self.learned(relation))
        tally, own = proof.tally, listed[relation].get(proof.rule)
        if tally is None or own is None or tally.passage != self.options.passage:
            return math.nan
        weight = own[("for tails", "for heads")[side]]
        return tally._replace(weight=weight, bonus=own["bonus"] * (tally.bonus != 0)).points

    @property
    def inductive(self) -> bool:
        return True

    @property
    def weight(self) -> Tensor:
        """`[rules, 2]`: each rule's weight on its two sides; 0 where it does not serve."""
        return self._weights()[..., int(self.among_strangers)].detach() * self.rules.sides

    def learned(self, relation: int | None = None) -> list[tuple[Rule, dict[str, float]]]:
        """The rules that count, or those for `relation`, with their bonus and their weights."""
        size, weight = self.graph.num_relations, self.weight
        kept = self.rules.sides.any(dim=1)
        if relation is not None:
            kept &= self.rules.head % size == relation
        weight = torch.where(self.rules.head[:, None] < size, weight, weight.flip(1))
        figures = torch.column_stack([self.bonus.bonuses(), weight])[kept].tolist()
        rules = with_measures(self.rules.select(kept), self.graph, self._trained_sizes)
        names = "bonus", "for tails", "for heads"
        return [
            (r, dict(zip(names, own, strict=True))) for r, own in zip(rules, figures, strict=True)
        ]

    def training_queries(self) -> Queries:
        """Those of a relation that has no rule would teach nothing, and crowd out the others."""
        queries, size = Queries.from_facts(self.graph, self._facts), self.graph.num_relations
        has_rules = (self.rules.head % size).bincount(minlength=size) > 0
        return queries.select(has_rules[queries.rel % size])

    def queries_in_a_pass(self) -> int:
        return self.counter.queries_at_once(self.options.batch_size)

    def loss(self, batch: Queries) -> Tensor:
        """The cross-entropy over all related entities, where one that no rule reaches scores 0."""
        counts, size = self.counter(batch.head, batch.rel, batch.hide), len(batch.head)
        query, rel = counts.query, batch.rel[counts.query]
        scores = weighted_totals(counts, self.shared, self.by_side, self.pace)
        scores = scores + self.bonus(counts)[1][:, None]
        scores = scores + self.context(self.index, query, counts.entity, batch.rel, batch.hide)
        target = (counts.entity == batch.tail[query]).float()
        if share := self.options.teacher_share:
            if self.teacher is None:
                raise InputError("a teacher_share above 0 needs a teacher")
            with torch.no_grad():
                belief = self.teacher.probability(
                    batch.head[query], rel, counts.entity, batch.hide[query]
                )
            target = target.lerp(belief / (segment_sum(belief, query, size) + 1e-9)[query], share)
        if self.types.active:
            query, scores, target = take(
                self.types.allows(rel, counts.entity).nonzero()[:, 0], query, scores, target
            )
        unreached = (self._candidates[batch.rel] - query.bincount(minlength=size)).clamp(min=0) + 1
        total = _log_sum_exp(scores, query, unreached).sum()
        return (total - (scores * target[:, None]).sum()) / size

    def optimizer(self) -> torch.optim.Optimizer:
        options, queries = self.options, max(len(self.training_queries().head), 1)
        return ShrinkingAdagrad(
            [self.shared, self.by_side, self.bonus.scale, self.context.scaled],
            lr=options.learning_rate,
            start=_CAUTION / min(options.batch_size, queries) ** 2,
            penalty=options.sparsity / queries,
        )

    @torch.no_grad()
    def predict(self, head: Tensor, rel: Tensor, hide: Tensor | None = None) -> Tensor:
        parts = []
        for rows, counts, score, proved in self._scored(head, rel, hide):
            parts.append(
                take(proved.nonzero()[:, 0], counts.query + rows.start, counts.entity, score)
            )
        row, entity, score = map(torch.cat, zip(*parts, strict=True))
        return sparse_scores(row, entity, score, (len(head), self.graph.num_entities))

    def beliefs(self, row: Tensor, score: Tensor, rows: int) -> tuple[Tensor, Tensor]:
        belief = belief_in_points(score, self.graph.num_entities)
        return belief, super().beliefs(row, score, rows)[1]

    def predict_unproved(self, head: Tensor, rel: Tensor) -> Tensor:
        """A chain then speaks for every entity alike, and only rules that name an answer count."""
        size, named = self.graph.num_entities, (self.rules.answer >= 0).nonzero()[:, 0]
        asked, row = rel.unique(return_inverse=True)
        named = named[torch.isin(self.rules.head[named], asked)]
        cell = torch.searchsorted(asked, self.rules.head[named]) * size + self.rules.answer[named]
        return segment_sum(self.weight[named, 0], cell, len(asked) * size).view(-1, size)[row]

    @torch.no_grad()
    def explain(
        self, head: Tensor, rel: Tensor, tail: Tensor, hide: Tensor | None = None, top: int = 1
    ) -> list[list[Proof]]:
        """One proof for each rule: the largest for the answer, and then the `top − 1` that weigh
        most. Those for it come first, then those against it, each largest first."""
        proofs: list[list[Proof]] = [[] for _ in range(len(head))]
        if top < 1 or len(head) == 0:
            return proofs
        first, query = distinct_queries(head, rel, hide)
        own = None if hide is None else hide[first]
        for chunk, counts, _, proved in self._scored(head[first], rel[first], own):
            rows = ((query >= chunk.start) & (query < chunk.stop)).nonzero()[:, 0]
            hidden = torch.full_like(rows, -1) if hide is None else hide[rows]
            asked = Queries(head[rows], rel[rows], tail[rows], hidden)
            weight = self._inference_table()[:, 0]
            found = read_proofs(
                *(self.graph, self.rules, self.counter, weight, self.bonus, counts, proved),
                asked=asked,
                query=query[rows] - chunk.start,
                sizes=self._trained_sizes,
                top=top,
            )
            contexts = self.context.proofs(self.graph, self.index, asked, int(self.among_strangers))
            for row, shown, context in zip(rows.tolist(), found, contexts, strict=True):
                proofs[row] = [replace(proof, context=context) for proof in shown[:1]] + shown[1:]
        return proofs

    def pruned(self) -> Self:
        """The trained student without the rules that weigh next to nothing."""
        sides = self.rules.sides & (self._weights().abs().amax(dim=2) >= _LEAST_WEIGHT)
        sides |= self.rules.sides & (self.bonus.bonuses()[:, None] >= _LEAST_BONUS)
        kept = sides.any(dim=1)
        rules = self.rules._replace(sides=sides).select(kept)
        settings = self.options.model_dump(exclude=self.fixed_options)
        twin = self.create(self.graph, rules, self.teacher, facts=self._facts, **settings)
        twin.shared.data, twin.by_side.data = self.shared.data[kept], self.by_side.data[kept]
        twin.bonus.scale.data, twin.context = self.bonus.scale.data, self.context
        twin.counter.noted = self.counter.noted
        return twin

    def without_rules(self, rules: Sequence[Rule]) -> Self:
        names = self.graph.entity_ids(), self.graph.relation_ids()
        own = [rule for rule in rules if obstacle(rule, *names) is None]
        # A rule is struck whether or not it was written with distinct variables.
        spellings = [replace(rule, distinct=distinct) for rule in own for distinct in (False, True)]
        struck = self.rules.among(RuleBank.encode(spellings, self.graph)[0])
        twin, sides = super().with_evidence(self.graph), self.rules.sides & ~struck[:, None]
        twin.rules = twin._trained_rules = self.rules._replace(sides=sides)
        twin._index_evidence(twin.rules.prefix_tree(self.graph.num_relations))
        return twin

    def with_evidence(self, graph: KnowledgeGraph) -> Self:
        twin, tree = super().with_evidence(graph), self.counter.tree
        if graph.entity_names != self.graph.entity_names:
            ids = graph.entity_ids()
            renumber = graph.edge_index.new_tensor([ids.get(n, -1) for n in self._trained_names])
            twin.rules = self._trained_rules.renumbered(renumber)
            shared = int((renumber >= 0).sum())
            twin.among_strangers = 2 * shared < min(graph.num_entities, len(renumber))
            if twin.among_strangers:
                twin.rules = twin.rules.renumbered(torch.full_like(renumber, FREE))
            tree = twin.rules.prefix_tree(graph.num_relations)
        twin._index_evidence(tree)
        twin.counter.noted = self.counter.noted
        return twin

    @cached_property
    def _candidates(self) -> Tensor:
        """`[2R]`: how many entities have anything to do with each relation."""
        return related(self.index).entities.repeat(2)

    def _index_evidence(self, tree: PrefixTree) -> None:
        self.index, self.types = FactIndex.from_graph(self.graph), TypeFilter(self.graph)
        vars(self).pop("_candidates", None)
        self._listed = None, {}
        self.counter = Counter(self.index, tree, self.options.passage or 1, self.options.limit)

    def _weights(self) -> Tensor:
        """`[rules, sides, 2]`: the weights with constants, and those without."""
        return combined(self.shared, self.by_side, self.pace)

    @property
    def _version_of_weights(self) -> tuple[object, ...]:
        return self.shared._version, self.by_side._version, self.among_strangers, self.device

    def _inference_table(self) -> Tensor:
        """`[uses, 2]`: the weight, and whether it is positive; kept until a weight changes."""
        if self._table[0] != (state := self._version_of_weights):
            weight = self._weights()[..., int(self.among_strangers)].detach().flatten().double()
            self._table = state, torch.stack([weight, weight > 0], dim=1)
        return self._table[1]

    def _scored(
        self, head: Tensor, rel: Tensor, hide: Tensor | None
    ) -> Iterator[tuple[slice, Counts, Tensor, Tensor]]:
        """Each chunk's rows, its counts, and their answers' scores and proved mask `[n]`."""
        size = self.counter.queries_at_once(min(len(head), _QUERIES_AT_ONCE), alike=True)
        for start in range(0, max(len(head), 1), size):
            rows = slice(start, start + size)
            hidden = None if hide is None else hide[rows]
            counts = self.counter(head[rows], rel[rows], hidden)
            score, in_favour = counts.totals(self._inference_table()).unbind(1)
            score = score + self.bonus(counts)[1]
            proved = (in_favour > 0) | (score > 0)
            if self.types.active:
                proved &= self.types.allows(rel[rows][counts.query], counts.entity)
            context = self.context(self.index, counts.query, counts.entity, rel[rows], hidden)
            yield rows, counts, score + context[:, int(self.among_strangers)], proved


def _log_sum_exp(scores: Tensor, row: Tensor, zeros: Tensor) -> Tensor:
    """`[rows, k]`, over the `scores` `[n, k]` of each `row` `[n]` and `zeros` `[rows]` times 0."""
    peak = scores.new_zeros(len(zeros), scores.size(1))
    peak.scatter_reduce_(0, row[:, None].expand_as(scores), scores.detach(), "amax")
    total = segment_sum((scores - peak.index_select(0, row)).exp(), row, len(zeros))
    return (total + zeros[:, None] * (-peak).exp()).log() + peak
