"""An agent that answers a query by walking from its entity."""

from collections.abc import Iterator
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor

from kgreason import memory
from kgreason.data import FactIndex, KnowledgeGraph, Queries, TypeFilter, facts_like_validation
from kgreason.errors import InputError
from kgreason.logic import Proof, Rule
from kgreason.models.base import LinkPredictor, distinct_queries, sparse_scores
from kgreason.models.kge import EmbeddingModel, TransE
from kgreason.models.run import Run, Saved
from kgreason.models.teacher import DEFAULT_TEACHER, Teacher
from kgreason.models.walker.beam import Beam, beam_search
from kgreason.models.walker.consistency import SemanticConsistency
from kgreason.models.walker.optimizer import MuonAdam
from kgreason.models.walker.options import WalkerOptions, graph_defaults, settings_for
from kgreason.models.walker.paths import Environment, Paths
from kgreason.models.walker.policy import SCALE, Policy
from kgreason.models.walker.proofs import best_paths, path_proofs, paths_of
from kgreason.models.walker.rewards import (
    Reward,
    SimilarityReward,
    SoftReward,
    binary_reward,
    path_confidence,
)
from kgreason.models.walker.rollout import reinforce_gain, replay, roll_out
from kgreason.models.walker.rule_guide import RuleGuide, guiding_rules
from kgreason.models.walker.starts import PathEncoder, imitation_loss, search_towards, with_width
from kgreason.ops import group_rows, take
from kgreason.ops.selection import best_in_runs
from kgreason.utils import bf16_products

_WALKS_AT_ONCE = 2**11
# The widest beam of the validations between epochs.
_VALIDATION_BEAM = 16
_WARM_BEAM = 6
# The share of the training in which the learning rate rises.
_RISE = 0.03
# W_r and W_e learn from this many of a batch's paths.
_CONSISTENCY_SAMPLE = 64
# Most wrong paths earn less than this, and a bonus on so little is not worth computing.
_LEAST_REWARD = 0.01


class Walker(LinkPredictor):
    """Semantic Consistency Enhanced reinforcement learning (SCE), and its forerunners.

    A policy is trained by REINFORCE, and beam search finds the answers. An answer's score is the
    probability of its best path, and that path is its proof.

    Args:
        teacher: trained and calibrated; it gives the soft reward.
        embeddings: those for semantic consistency and for a pretrained start; by default the
            teacher's.
        reward: in place of the binary or soft reward.
        rules: those that guide `rule_beam`; by default they are mined.
        options: any of `WalkerOptions`.

    Attributes:
        examples: `[n]`, the ids of the facts to learn from; None for all.
    """

    Options = WalkerOptions
    section = "walker"
    takes = ("teacher", "reward")

    options: WalkerOptions
    teacher: Teacher | None
    has_loops: Tensor
    progress: Tensor

    def __init__(
        self,
        graph: KnowledgeGraph,
        teacher: Teacher | None = None,
        *,
        embeddings: Teacher | None = None,
        reward: Reward | None = None,
        rules: list[Rule] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(graph, **settings_for(None, options))
        if reward is not None and "warm_start" not in options:
            # Imitation would hide what the user's reward pays for any other answer.
            self.options = self.options.model_copy(update={"warm_start": 0.0})
        settings = self.options
        self.teacher = teacher and teacher.eval()
        self._reward = [reward]  # In a list, so that a module is no part of the saved weights.
        self._read(graph)
        self.register_buffer("has_loops", graph.has_loops())
        # Saved only where it decides what a resumed training does next.
        self._start_ends = max(settings.warm_start, settings.path_encoder)
        self.register_buffer(
            "progress", self.has_loops.new_zeros((), dtype=torch.float), self._start_ends > 0
        )
        with graph.device:
            self.policy = policy = self.make_policy()
        self.consistency = self.similarity = self.guide = self.encoder = None
        tables = self._tables(embeddings or teacher) if settings.reads_vectors else []
        if settings.consistency:
            weights = settings.alpha_relation, settings.alpha_entity, settings.beta
            entity, relation = with_width(settings.dim, *tables)
            self.consistency = SemanticConsistency(entity, relation, settings.hops, *weights)
        if settings.similarity_reward:
            self.similarity = SimilarityReward(*with_width(settings.dim, tables[0]))
        if settings.pretrained:
            for own, table in zip((policy.entity, policy.relation[:-2]), tables, strict=True):
                (vectors,) = with_width(settings.dim, table)
                own.detach().copy_(vectors * SCALE / vectors.square().mean().sqrt())
        if settings.path_encoder:
            self.encoder = PathEncoder(policy, settings.hops).to(graph.device)
        if settings.rule_beam:
            rules = guiding_rules(graph, settings.hops) if rules is None else rules
            drawn = round(settings.random_share * settings.rollouts)
            self.guide = RuleGuide(graph, rules, settings.hops, drawn)

    @classmethod
    def defaults(cls, graph: KnowledgeGraph) -> dict[str, Any]:
        return graph_defaults(graph)

    @classmethod
    def build(cls, run: Run) -> Self:
        # With the user's reward, a benchmark's warm start is left out too.
        own = run.options if run.reward is None else {"warm_start": 0.0} | run.options
        options = settings_for(run.benchmark, own)
        wanted = WalkerOptions.model_construct(**cls.defaults(run.graph) | options)
        vectors = wanted.vectors if wanted.reads_vectors else None
        needed = (wanted.soft_reward and run.reward is None) or vectors == "teacher"
        teacher = run.teacher(DEFAULT_TEACHER if needed else None, required=needed)
        embeddings = run.another("transe") if vectors == "transe" else None
        parts = {"embeddings": embeddings, "reward": run.reward}
        if wanted.rule_beam:
            parts["rules"] = run.mined(partial(guiding_rules, run.graph, wanted.hops))
        walker = cls.create(run.graph, teacher, **parts, **options)
        walker.examples, settings = facts_like_validation(run.graph, run.seed), walker.options
        walker.options = settings.model_copy(update={"beam": min(settings.beam, _VALIDATION_BEAM)})
        run.train(walker).options = settings
        return walker

    @classmethod
    def restore(cls, saved: Saved) -> Self:
        # The weights have the real vectors; these only give the tables their shapes.
        embeddings = TransE(saved.graph, dim=1)
        return cls.create(
            saved.graph, saved.teacher, embeddings=embeddings, rules=[], **saved.options
        )

    def make_policy(self) -> Policy:
        """The untrained policy. A subclass may return one of its own."""
        sizes = self.graph.num_entities, self.graph.num_relations
        return Policy(*sizes, self.options.dim, self.options.layers, self.options.dropout)

    @property
    def about(self) -> str:
        return (
            "It walks from fact to fact, so every suggestion comes with the path that led to it. "
            "Every step of a path is a real fact, but a path can be a coincidence."
        ) + (
            " RC, EC and SC say how well its relations, its entities and both suit the suggestion;"
            " higher is better."
        ) * self.options.consistency

    def training_queries(self) -> Queries:
        queries = Queries.from_facts(self.graph, self.examples)
        tails = slice(len(queries.head) // 2)
        return queries if self.options.directions == "both" else queries.select(tails)

    def queries_in_a_pass(self) -> int:
        options = self.options
        steps = max(options.rollouts, _WARM_BEAM) * options.hops
        return memory.at_once(steps * self._bytes_of_a_step(), options.batch_size)

    def optimizer(self) -> torch.optim.Optimizer:
        trainable = [parameter for parameter in self.parameters() if parameter.requires_grad]
        layers = self.policy.children() if self.options.optimizer == "muon" else []
        matrices = {weight for layer in layers for weight in layer.parameters() if weight.ndim == 2}
        return MuonAdam(
            [weight for weight in trainable if weight in matrices],
            [weight for weight in trainable if weight not in matrices],
            self.options.learning_rate,
            bf16=self.options.mixed_precision,
        )

    def learning_rate_factor(self, progress: float, step: int) -> float:
        self.progress.fill_(progress)
        return min(1 - progress, 0.1 + progress / _RISE)

    def loss(self, batch: Queries) -> Tensor:
        options, graph = self.options, self._environment(batch.head, batch.rel, batch.hide)
        progress = float(self.progress) if self._start_ends else 1
        if self.encoder is not None and progress < options.path_encoder:
            with torch.no_grad():
                beam = self._search_towards(batch.tail, graph)
            return self.encoder.loss(self.policy, beam, batch.tail)
        if progress < options.warm_start:
            loss = self._imitation_loss(graph, batch)
        else:
            loss = (self._rollout_loss if self.guide is None else self._beam_loss)(graph, batch)
        if self.encoder is None:
            return loss
        return loss + options.closeness * self.encoder.drift(self.policy, batch)

    def _search_towards(self, answer: Tensor, graph: Environment) -> Beam:
        with bf16_products(self.device, self.options.mixed_precision):
            return search_towards(answer, self.policy, graph, self.options.hops, _WARM_BEAM)

    def _imitation_loss(self, graph: Environment, batch: Queries) -> Tensor:
        beam = self._search_towards(batch.tail, graph)
        right = beam.select((beam.entity == batch.tail.index_select(0, beam.query)).nonzero()[:, 0])
        return imitation_loss(right, self._path_rewards(right, batch), len(batch.head))

    def _beam_loss(self, graph: Environment, batch: Queries) -> Tensor:
        """REINFORCE over the walks that the guide chose."""
        assert self.guide is not None
        options = self.options
        with bf16_products(self.device, options.mixed_precision):
            beam = beam_search(self.policy, graph, options.hops, options.rollouts, self.guide)
        beam = beam.select(best_in_runs(self.guide(beam), beam.query, options.rollouts))
        gain = self._path_rewards(beam, batch) @ beam.log_prob
        return -gain / (len(batch.head) * options.rollouts)

    def _path_rewards(self, beam: Beam, batch: Queries) -> Tensor:
        """`[n]`: the mean over each walk's steps."""
        if len(beam.query) == 0:
            return beam.log_prob.detach()
        answer, hide = take(beam.query, batch.tail, batch.hide)
        return self.step_rewards(beam.whole(), answer, hide).mean(dim=1)

    def _rollout_loss(self, graph: Environment, batch: Queries) -> Tensor:
        options, device = self.options, self.device
        with bf16_products(device, options.mixed_precision):
            walks = roll_out(
                self.policy,
                graph,
                options.hops,
                options.rollouts,
                options.action_dropout,
                batch.tail,
            )
        answer = batch.tail[walks.query]
        rewards = self.step_rewards(walks.paths, answer, batch.hide[walks.query])
        gain = reinforce_gain(walks, rewards, answer, options)
        if self.consistency is None or not options.learn_matrices:
            return -gain.mean()
        rows = torch.randperm(len(answer), device=device)[:_CONSISTENCY_SAMPLE]
        sample = walks.paths.select(rows)
        return self.consistency.loss(sample, sample.end == answer[rows]) - gain.mean()

    @torch.no_grad()
    def step_rewards(self, paths: Paths, answer: Tensor, hide: Tensor) -> Tensor:
        """`R_a · (1 + SC_t)`, `[n, steps]`.

        Args:
            answer, hide: each path's right answer `[n]`, and the facts that its query hides.
        """
        reward, shape = self._accuracy(hide)(paths, answer), paths.entities.shape
        if reward.shape not in (shape, shape[:1]):
            raise InputError(
                f"a reward must have the shape [n] or [n, steps], not {list(reward.shape)}"
            )
        reward = reward.view(shape[0], -1).expand(shape).float().clone()
        rows = (reward.abs().amax(dim=1) >= _LEAST_REWARD).nonzero()[:, 0]
        if self.options.path_confidence and len(rows):
            earning = paths.select(rows), answer[rows], hide[rows]
            limit = path_confidence(self.index, *earning, self._accuracy)
            reward[rows] = reward[rows].minimum(limit[:, None])
        if self.consistency is not None:
            reward[rows] *= 1 + self.consistency(paths.select(rows)).sc.nan_to_num()
        return reward

    @torch.no_grad()
    def predict(self, head: Tensor, rel: Tensor, hide: Tensor | None = None) -> Tensor:
        parts = [(head[:0], head[:0], head[:0].double())]
        for rows, beam in self._beams(head, rel, hide):
            first, answer = group_rows([beam.query, beam.entity])
            top = beam.log_prob[first].scatter_reduce_(0, answer, beam.log_prob, "amax")
            parts.append((beam.query[first] + rows.start, beam.entity[first], top.double().exp()))
        row, entity, score = map(torch.cat, zip(*parts, strict=True))
        return sparse_scores(row, entity, score, (len(head), self.graph.num_entities))

    def beliefs(self, row: Tensor, score: Tensor, rows: int) -> tuple[Tensor, Tensor]:
        return score, score

    @torch.no_grad()
    def explain(
        self, head: Tensor, rel: Tensor, tail: Tensor, hide: Tensor | None = None, top: int = 1
    ) -> list[list[Proof]]:
        proofs: list[list[Proof]] = [[] for _ in range(len(head))]
        first, query = distinct_queries(head, rel, hide)
        for rows, beam in self._beams(
            head[first], rel[first], None if hide is None else hide[first]
        ):
            asked = ((query >= rows.start) & (query < rows.stop)).nonzero()[:, 0]
            owner, paths, log_prob = best_paths(beam, query[asked] - rows.start, tail[asked], top)
            found = path_proofs(self.graph, self.index, paths, log_prob, self.consistency)
            for position, proof in zip(asked[owner].tolist(), found, strict=True):
                proofs[position].append(proof)
        return proofs

    @torch.no_grad()
    def score_path(self, proof: Proof) -> Proof:
        """The path `proof` with its probability and consistency; a known atom is hidden first."""
        paths = paths_of(self.graph, [proof], self.options.hops).with_stops_anywhere()
        hide = self.index.lookup(paths.head, paths.rel, paths.end)
        log_prob = replay(self.policy, self._environment(paths.head, paths.rel, hide), paths)
        top = log_prob.argmax()[None]
        return path_proofs(
            self.graph, self.index, paths.select(top), log_prob[top], self.consistency
        )[0]

    def with_evidence(self, graph: KnowledgeGraph) -> Self:
        twin = super().with_evidence(graph)
        twin._read(graph)
        return twin

    def _accuracy(self, hide: Tensor) -> Reward:
        """`R_a`, for paths whose queries `hide` these facts."""
        if (own := self._reward[0] or self.similarity) is not None:
            return own
        if not self.options.soft_reward:
            return binary_reward
        if self.teacher is None:
            raise InputError("the soft reward needs a teacher")
        return SoftReward(self.teacher, hide)

    def _bytes_of_a_step(self) -> int:
        """For one walk at the largest hub: its actions, and the gates of the GRU."""
        options = self.options
        actions = min(options.max_actions, self._most_edges) + 1
        return 80 * actions + 64 * options.dim * (options.layers + 1)

    def _read(self, graph: KnowledgeGraph) -> None:
        self.index, self.types = FactIndex.from_graph(graph), TypeFilter(graph)
        self.examples: Tensor | None = None
        self._most_edges = int(self.index.rowptr.diff().max())

    def _environment(self, head: Tensor, rel: Tensor, hide: Tensor | None) -> Environment:
        most, final = self.options.max_actions, self.options.final_stop
        return Environment(self.index, head, rel, hide, self.has_loops, most, final_stop=final)

    def _beams(
        self, head: Tensor, rel: Tensor, hide: Tensor | None
    ) -> Iterator[tuple[slice, Beam]]:
        options = self.options
        most = _WALKS_AT_ONCE * (64 if head.is_cuda else 1) // options.beam
        size = memory.at_once(options.beam * self._bytes_of_a_step(), most)
        for rows in (slice(start, start + size) for start in range(0, len(head), size)):
            graph = self._environment(head[rows], rel[rows], None if hide is None else hide[rows])
            beam = beam_search(self.policy, graph, options.hops, options.beam)
            if self.types.active:
                fits = self.types.allows(graph.rel[beam.query], beam.entity)
                beam = beam.select(fits.nonzero()[:, 0])
            yield rows, beam

    def _tables(self, source: Teacher | None) -> list[Tensor]:
        """The entity and relation vectors of `source`, of one width."""
        if not isinstance(source, EmbeddingModel):
            raise InputError(
                f"{self.options.variant} needs a teacher with tables of vectors, "
                'or the setting vectors = "transe"'
            )
        tables = source.entity, source.relation_vectors
        return [with_width(max(table.size(1) for table in tables), own)[0] for own in tables]
