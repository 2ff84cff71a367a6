"""A rule-based model that learns to imitate a teacher."""

import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from kgreason.data import FactIndex, GroundedNetwork, KnowledgeGraph, Queries
from kgreason.errors import InputError
from kgreason.grounding import runnable_rules
from kgreason.logic import Proof, Rule
from kgreason.logic.forms import rule_form
from kgreason.mining import mine_rules
from kgreason.models.base import (
    LinkPredictor,
    distinct_queries,
    sparse_scores,
)
from kgreason.models.distillation import distil, rules_to_choose, teacher_to_distil
from kgreason.models.run import Run, Saved
from kgreason.models.students.encoder import AtomEncoder
from kgreason.models.students.explaining import NetworkModel, run_hops
from kgreason.models.students.gates import everything_proved
from kgreason.models.students.networks import Networks, needed
from kgreason.models.students.options import StudentOptions
from kgreason.models.students.proofs import ProofReader
from kgreason.models.students.scores import atom_scores, replayed
from kgreason.models.teacher import DEFAULT_TEACHER, NO_TEACHER, Teacher
from kgreason.nn import GatedConv, Hop, RuleConv
from kgreason.nn.rule_conv import PRIOR_RANGE

logger = logging.getLogger(__name__)

_MOST_RULES_TO_CHAIN = 100


class Student(LinkPredictor):
    """Grounds `rules` for each query and runs a `RuleConv` layer over the network.

    It scores only what it can prove. An answer's score is that of its best proof, less at most
    `TIE_BREAK` of it where there are few other proofs. If the layer aggregates in another way, the
    score is the truth that it gives.

    Args:
        teacher: trained and calibrated. It can be None for a model that is only asked, reads no
            embeddings and assumes nothing.
        layer: the class of the layer, by default `GatedConv`; all hops share one instance.
        options: any of `StudentOptions`, and of the keywords of `layer`.
    """

    Options = StudentOptions
    section = "student"
    takes = ("teacher", "rules", "max_rules")
    hosts = RuleConv
    layer_class = GatedConv

    options: StudentOptions
    teacher: Teacher | None
    layer: RuleConv

    def __init__(
        self,
        graph: KnowledgeGraph,
        rules: Sequence[Rule],
        teacher: Teacher | None,
        layer: type[RuleConv] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(graph, layer=layer, **options)
        settings = self.options
        self.rules = runnable_rules(rules, graph)
        self._rule_numbers = {rule: number for number, rule in enumerate(self.rules)}
        self._struck: set[int] = set()
        self.teacher = teacher and teacher.eval()
        with graph.device:
            self.layer = self.make_layer(
                self.rules,
                settings.channels,
                tnorm=settings.tnorm,
                aggregation=settings.aggregation,
                update_embeddings=settings.update_embeddings,
            )
        reads_embeddings = self.layer.reads_embeddings
        if teacher and not teacher.embeds_atoms and (reads_embeddings or settings.assume):
            raise InputError(
                "a path network has no atom embeddings, and is not saved with its student; "
                "distil it into the additive student, or a g-rcbm that assumes nothing"
            )
        self.encoder = None
        if reads_embeddings:
            with graph.device:
                self.encoder = AtomEncoder(
                    self._teacher, settings.channels, end_to_end=settings.end_to_end
                )
        if settings.end_to_end and self.encoder is None:
            raise InputError(
                f"{type(self.layer).__name__} reads no embeddings, so end_to_end cannot train them"
            )
        self._index_evidence()
        self._reported_truncation = False
        self.register_load_state_dict_pre_hook(Student._forget_other_guesses)

    @classmethod
    def build(cls, run: Run) -> Self:
        rules, options, teacher = run.rules, {"seed": run.seed}, None
        as_written = run.layer is GatedConv and run.chosen_teacher == NO_TEACHER
        if most := rules_to_choose(run):
            needs_no_vectors = run.layer is GatedConv and not run.options.get("assume")
            teacher = teacher_to_distil(run, "paths" if needs_no_vectors else DEFAULT_TEACHER)
            rules = distil(run, teacher, most, additive=run.options.get("aggregation") == "sum")
        elif rules is None:
            rules, as_written = run.mined(partial(mine_rules, run.graph, seed=run.seed)), False
        elif "hops" not in run.options and _should_chain(rules, run.distinct):
            logger.info("proofs may nest two rules deep; [student] hops = 1 is much faster")
            options["hops"] = 2
        teacher = teacher or run.teacher(
            DEFAULT_TEACHER, required=not as_written or bool(run.options.get("assume"))
        )
        options |= run.options
        student = cls.create(run.graph, rules, teacher, run.layer, **options)
        if not rules:
            logger.warning(
                "no rule was found, so nothing can be proved; the graph needs more facts"
            )
            return student
        if teacher is None:
            logger.info("with no teacher, each rule's gate is its weight")
            return student
        run.train(student)
        if student.options.max_rules and run.layer is GatedConv:  # Its rules then are all of it.
            gates = student.layer.learned()["gate"].clamp(*PRIOR_RANGE).tolist()
            rules = [
                replace(r, weight=round(x, 6)) for r, x in zip(student.rules, gates, strict=True)
            ]
            return cls.create(run.graph, rules, teacher, run.layer, **options)
        return student

    def saved_data(self) -> dict[str, Any]:
        return {"rules": [rule.to_json() for rule in self.rules]}

    @classmethod
    def restore(cls, saved: Saved) -> Self:
        rules = [Rule.from_json(rule) for rule in saved.data["rules"]]
        return cls.create(saved.graph, rules, saved.teacher, saved.layer, **saved.options)

    @property
    def about(self) -> str:
        return (
            "It reasons with rules, so every suggestion comes with a proof that you can check."
        ) + (
            " It also draws on patterns that it cannot show: a proof supports a suggestion, but is"
            " not the whole reason for its place in the list."
        ) * self.layer.reads_embeddings

    @property
    def inductive(self) -> bool:
        return self.encoder is None and self.options.assume == 0

    @property
    def sums_proofs(self) -> bool:
        return self.layer.aggregates_plainly and self.layer.aggregation == "sum"

    def score_of_proofs(self, scores: Sequence[float]) -> float:
        return sum(scores) / (1 + sum(scores)) if self.sums_proofs else max(scores)

    def replay(self, proof: Proof, rel: int) -> float:
        """The "gate" that the layer lists for the rule, times the t-norm of the body."""
        gates = self.layer.learned().get("gate")

        def gate_of(rule: Rule) -> float:
            number = self._rule_numbers.get(rule)
            return math.nan if gates is None or number is None else gates[number].item()

        return replayed(proof, gate_of, self.options.tnorm, self.score_of_proofs)

    def reset_parameters(self) -> None:
        """Forgets the student's training. The teacher stays as it is."""
        self.layer.reset_parameters()
        if self.encoder is not None:
            self.encoder.reset_parameters(self._teacher)

    def learned(self, relation: int | None = None) -> list[tuple[Rule, dict[str, float]]]:
        """The rules, or those for `relation`, with what the layer learned about each."""
        wanted = None if relation is None else self.graph.relation_names[relation]
        figures = {name: values.tolist() for name, values in self.layer.learned().items()}
        return [
            (rule, {name: values[number] for name, values in figures.items()})
            for number, rule in enumerate(self.rules)
            if wanted in (None, rule.head.relation) and number not in self._struck
        ]

    def without_rules(self, rules: Sequence[Rule]) -> Self:
        twin, forms = self.with_evidence(self.graph), set(map(rule_form, rules))
        twin._struck = self._struck | {n for n, r in enumerate(self.rules) if rule_form(r) in forms}
        twin._index_evidence()
        return twin

    def ground(self, head: Tensor, rel: Tensor, hide: Tensor | None = None) -> GroundedNetwork:
        """The whole network of the queries `head`, `rel` `[batch]`; `hide` is as in `predict`."""
        return self.networks.whole(self.teacher, head, rel, hide)

    def for_explainer(self, network: GroundedNetwork) -> torch.nn.Module:
        """A model for PyG's `Explainer`, which gives the truths `[atoms]` of `network`.

        Call it with `network.truth[:, None]` as `x`, and with `network.edge_index`.
        """
        with torch.no_grad():
            return NetworkModel(self.layer, network, self._embed(network), self.options.hops)

    def forward(self, network: GroundedNetwork) -> Tensor:
        """The truths `[answers]` of a network's answers."""
        return self._reason(network)[1][-1].y.index_select(0, network.answer_index)

    def targets(self, network: GroundedNetwork) -> Tensor:
        """The teacher's probabilities `[answers]` for a network's answers."""
        query = network.answer_query
        hide = network.query_hide[query] if "query_hide" in network else None
        with torch.no_grad():
            return self._teacher.probability(
                network.query_head[query], network.query_rel[query], network.answer_entity, hide
            )

    def loss(self, batch: Queries) -> Tensor:
        """Half the squared error against the teacher, summed over each query's answers.

        Those are its own hidden fact and all its corruptions that have a proof. The rest of the
        corruptions score 0 whatever the weights are.
        """
        total = torch.zeros((), device=self.device, requires_grad=True)
        for _, network in self._networks(batch.head, batch.rel, batch.hide):
            if network.num_queries < len(batch.head):
                # Keep only one chunk's activations at a time.
                truth = checkpoint(self, network, use_reentrant=False)
            else:
                truth = self(network)
            total = total + (truth - self.targets(network)).square().sum()
        return total / (2 * len(batch.head))

    def predict(self, head: Tensor, rel: Tensor, hide: Tensor | None = None) -> Tensor:
        row, entity = self._index.neighbors(head, rel, hide)
        parts: list[tuple[Tensor, ...]] = [(row, entity, torch.ones_like(row, dtype=torch.double))]
        for rows, network in self._networks(head, rel, hide):
            last = self._reason(network)[1][-1]
            proved = last.winner[network.answer_index] >= 0
            score = atom_scores(self.layer, network, last)[network.answer_index]
            answers = network.answer_query + rows.start, network.answer_entity, score
            parts.append(tuple(column[proved] for column in answers))
        row, entity, score = map(torch.cat, zip(*parts, strict=True))
        return sparse_scores(row, entity, score, (len(head), self.graph.num_entities))

    def beliefs(self, row: Tensor, score: Tensor, rows: int) -> tuple[Tensor, Tensor]:
        return score, score

    @torch.no_grad()
    def predict_unproved(self, head: Tensor, rel: Tensor) -> Tensor:
        """Each entity gets a proof by the relation's most trusted rule."""
        size, names = self.graph.num_entities, self.graph.relation_names
        trusted = sorted(range(len(self.rules)), key=lambda number: self.rules[number].weight or 0)
        best = {self.rules[number].head.relation: number for number in trusted}
        scores = torch.zeros(len(head), size, device=head.device)
        for row, asked in enumerate(rel.tolist()):
            if (rule := best.get(names[asked % len(names)])) is not None:
                shape = rule, len(self.rules[rule].body), self.layer.width
                query = head[row : row + 1], rel[row : row + 1]
                scores[row] = self(everything_proved(self._index, *query, *shape))
        return scores

    @torch.no_grad()
    def explain(
        self, head: Tensor, rel: Tensor, tail: Tensor, hide: Tensor | None = None, top: int = 1
    ) -> list[list[Proof]]:
        proofs: list[list[Proof]] = [[] for _ in range(len(head))]
        if top < 1:
            return proofs
        first, query = distinct_queries(head, rel, hide)
        for rows, network in self._networks(
            head[first], rel[first], None if hide is None else hide[first], every_proof=True
        ):
            reader = ProofReader(
                self.graph, self.rules, self.layer, network, *self._reason(network)
            )
            asked = ((query >= rows.start) & (query < rows.stop)).nonzero()[:, 0]
            found = reader.best(query[asked] - rows.start, tail[asked], top)
            for position, its_proofs in zip(asked.tolist(), found, strict=True):
                proofs[position] = its_proofs
        for position, fact in enumerate(self._index.lookup(head, rel, tail, hide).tolist()):
            if fact >= 0:
                atom = self.graph.atom(*self._index.triples[fact].tolist())
                proofs[position] = [Proof(atom, "fact", 1.0)]
        return proofs

    def optimizer(self) -> torch.optim.Optimizer:
        rate, updater = self.options.learning_rate, self.layer.updater
        slow = [] if updater is None else list(updater.parameters())
        own = [p for p in self.layer.parameters() if not any(p is other for other in slow)]
        # An update moves all channels at once. At the full rate it shuts every gate for good.
        groups: list[dict[str, Any]] = [{"params": own}, {"params": slow, "lr": rate / 100}]
        if self.encoder is not None:
            groups.append({"params": list(self.encoder.projection.parameters())})
            if self.encoder.embeddings is not None:  # Trained already: only fine-tune them.
                groups.append(
                    {"params": list(self.encoder.embeddings.parameters()), "lr": rate / 100}
                )
        return torch.optim.Adam(groups, lr=rate)

    def with_evidence(self, graph: KnowledgeGraph) -> Self:
        twin = super().with_evidence(graph)
        twin._index_evidence()
        if graph.entity_names != self.graph.entity_names:
            runnable_rules(self.rules, graph)  # Reports the rules whose constants are gone.
        return twin

    @property
    def _index(self) -> FactIndex:
        return self.networks.grounder.index

    @property
    def _teacher(self) -> Teacher:
        return needed(self.teacher)

    def _index_evidence(self) -> None:
        # The layer knows rules by number, so a struck one stays, with no relation to prove.
        rules = [
            replace(rule, head=rule.head._replace(relation="")) if number in self._struck else rule
            for number, rule in enumerate(self.rules)
        ]
        self.networks = Networks(self.graph, rules, self.layer, self.options)

    def _forget_other_guesses(self, state: dict[str, Tensor], prefix: str, *_: object) -> None:
        """Before `state` is loaded, which may bring another teacher."""
        own = self.teacher.state_dict(prefix=f"{prefix}teacher.") if self.teacher else {}
        if not all(torch.equal(x, state.get(key, x).to(x.device)) for key, x in own.items()):
            self.networks.guesses.forget()

    def _networks(
        self, head: Tensor, rel: Tensor, hide: Tensor | None, *, every_proof: bool = False
    ) -> Iterator[tuple[slice, GroundedNetwork]]:
        chunks = self.networks.in_chunks(self.teacher, head, rel, hide, every_proof=every_proof)
        for rows, network in chunks:
            if not self._reported_truncation and network.truncated.any():
                self._reported_truncation = True
                logger.warning(
                    "some queries have more than %d rows in a join, so their proofs are sampled; "
                    "the student's `budget` setting raises the limit",
                    self.options.budget,
                )
            yield rows, network

    def _embed(self, network: GroundedNetwork) -> Tensor | None:
        """The initial embeddings `[atoms, channels]`, if the layer reads any."""
        if self.encoder is None:
            return None
        return self.encoder(network, self._teacher, bodies=self.layer.tells_groundings_apart)

    def _reason(self, network: GroundedNetwork) -> tuple[Tensor | None, list[Hop]]:
        """The initial embeddings, and the state after each hop."""
        h = self._embed(network)
        return h, run_hops(self.layer, network, h, self.options.hops)


def _should_chain(rules: list[Rule], distinct: bool | None) -> bool:
    """A small theory is meant to be chained, unless it was mined: a miner finds chains itself."""
    mined = 0 if distinct else sum(rule.looks_mined for rule in rules)
    return 2 * mined < len(rules) <= _MOST_RULES_TO_CHAIN
