"""An agent that answers a query by walking from its entity."""

from collections.abc import Iterator
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn.functional import pad

from kgreason.data import FactIndex, KnowledgeGraph, Queries, TypeFilter
from kgreason.errors import InputError, unknown_name
from kgreason.logic import Proof
from kgreason.models.base import LinkPredictor, distinct_queries, sparse_scores
from kgreason.models.kge import EmbeddingModel, TransE
from kgreason.models.run import Run, Saved
from kgreason.models.teacher import DEFAULT_TEACHER, Teacher
from kgreason.models.walker.beam import Beam, beam_search
from kgreason.models.walker.consistency import SemanticConsistency
from kgreason.models.walker.options import (
    BENCHMARK_SETTINGS,
    VARIANTS,
    WalkerOptions,
    graph_defaults,
)
from kgreason.models.walker.paths import Environment
from kgreason.models.walker.policy import Policy
from kgreason.models.walker.proofs import best_paths, path_proofs, paths_of
from kgreason.models.walker.rewards import Reward, SoftReward, binary_reward
from kgreason.models.walker.rollout import NOTHING, Rollouts, replay, roll_out
from kgreason.ops import group_rows
from kgreason.utils import bf16_products

_WALKS_AT_ONCE = 2**11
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
        options: any of `WalkerOptions`.
    """

    Options = WalkerOptions
    section = "walker"
    takes = ("teacher", "reward")

    options: WalkerOptions
    teacher: Teacher | None
    has_loops: Tensor

    def __init__(
        self,
        graph: KnowledgeGraph,
        teacher: Teacher | None = None,
        *,
        embeddings: Teacher | None = None,
        reward: Reward | None = None,
        **options: Any,
    ) -> None:
        super().__init__(graph, **_variant(options) | options)
        settings = self.options
        self.teacher = teacher and teacher.eval()
        self._reward = [reward]  # In a list, so that a module is no part of the saved weights.
        self.index, self.types = FactIndex.from_graph(graph), TypeFilter(graph)
        self.register_buffer("has_loops", graph.has_loops())
        with graph.device:
            self.policy = self.make_policy()
        self.consistency = None
        if settings.consistency:
            weights = settings.alpha_relation, settings.alpha_entity, settings.beta
            self.consistency = SemanticConsistency(
                *self._tables(embeddings or teacher), settings.hops, *weights
            )
        if settings.pretrained:
            entity, relation = self._tables(embeddings or teacher)
            with torch.no_grad():
                self.policy.entity.copy_(entity / entity.norm(dim=1).mean())
                self.policy.relation[:-2] = relation / relation.norm(dim=1).mean()

    @classmethod
    def defaults(cls, graph: KnowledgeGraph) -> dict[str, Any]:
        return graph_defaults(graph)

    @classmethod
    def build(cls, run: Run) -> Self:
        published = BENCHMARK_SETTINGS.get(run.benchmark or "", {})
        options = published | _variant(run.options) | run.options
        wanted = WalkerOptions.model_construct(**cls.defaults(run.graph) | options)
        vectors = wanted.vectors if wanted.reads_vectors else None
        needed = (wanted.soft_reward and run.reward is None) or vectors == "teacher"
        teacher = run.teacher(DEFAULT_TEACHER if needed else None, required=needed)
        embeddings = run.another("transe") if vectors == "transe" else None
        return run.train(
            cls.create(run.graph, teacher, embeddings=embeddings, reward=run.reward, **options)
        )

    @classmethod
    def restore(cls, saved: Saved) -> Self:
        # The weights have the real vectors; these only give the tables their shapes.
        embeddings = TransE(saved.graph, dim=1)
        return cls.create(saved.graph, saved.teacher, embeddings=embeddings, **saved.options)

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

    def loss(self, batch: Queries) -> Tensor:
        options, device = self.options, self.device
        with bf16_products(device, options.mixed_precision):
            graph = self._environment(batch.head, batch.rel, batch.hide)
            walks = roll_out(
                self.policy,
                graph,
                options.hops,
                options.rollouts,
                options.action_dropout,
                batch.tail,
            )
        answer = batch.tail[walks.query]
        rewards = self.step_rewards(walks, answer, batch.hide[walks.query])
        finishes = walks.finishes
        # Under action dropout few rollouts hit the answer. So each earns what it could expect from
        # its last actions to the answer: the same gradient on average, with far less noise.
        counted = (walks.paths.end == answer)[walks.path] & (walks.kept[:, -1] > NOTHING)
        drawn = rewards[walks.path] * ~counted[:, None]
        expected = rewards[finishes.path] * finishes.chance[:, None]
        reward = drawn.index_add(0, finishes.rollout, expected)
        by_query = reward.view(-1, options.rollouts, options.hops)
        others = (by_query.sum(dim=1, keepdim=True) - by_query) / max(options.rollouts - 1, 1)
        # Action dropout samples off the policy. Weighted by the probability that it kept, the
        # baseline still adds nothing to the expected gradient.
        baseline = options.baseline * others.flatten(0, 1) * walks.kept
        advantage = torch.cat([reward[:, :-1], drawn[:, -1:]], dim=1) - baseline
        gain = (advantage * walks.log_prob).sum(dim=1) + options.entropy * walks.entropy.mean(dim=1)
        gain = gain.index_add(0, finishes.rollout, expected[:, -1] * finishes.log_prob)
        if self.consistency is None:
            return -gain.mean()
        rows = torch.randperm(len(answer), device=device)[:_CONSISTENCY_SAMPLE]
        sample = walks.paths.select(rows)
        return self.consistency.loss(sample, sample.end == answer[rows]) - gain.mean()

    @torch.no_grad()
    def step_rewards(self, walks: Rollouts, answer: Tensor, hide: Tensor | None = None) -> Tensor:
        """`R_a · (1 + SC_t)`, `[paths, steps]`.

        Args:
            answer, hide: each path's right answer `[paths]`, and the facts that its query hides.
        """
        accuracy = self._reward[0] or binary_reward
        if self._reward[0] is None and self.options.soft_reward:
            if self.teacher is None:
                raise InputError("the soft reward needs a teacher")
            accuracy = SoftReward(self.teacher, hide)
        reward, shape = accuracy(walks.paths, answer), walks.paths.entities.shape
        if reward.shape not in (shape, shape[:1]):
            raise InputError(
                f"a reward must have the shape [n] or [n, steps], not {list(reward.shape)}"
            )
        reward = (reward.view(shape[0], -1) * walks.is_answer[:, None]).expand(shape).float()
        if self.consistency is None:
            return reward
        earning = (reward.abs().amax(dim=1) >= _LEAST_REWARD).nonzero()[:, 0]
        bonus = self.consistency(walks.paths.select(earning)).sc.nan_to_num()
        return reward.index_add(0, earning, reward[earning] * bonus)

    @torch.no_grad()
    def predict(self, head: Tensor, rel: Tensor, hide: Tensor | None = None) -> Tensor:
        parts = []
        for rows, beam in self._beams(head, rel, hide):
            first, answer = group_rows([beam.query, beam.entity])
            best = beam.log_prob[first].scatter_reduce_(0, answer, beam.log_prob, "amax")
            parts.append((beam.query[first] + rows.start, beam.entity[first], best.double().exp()))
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
        best = log_prob.argmax()[None]
        return path_proofs(
            self.graph, self.index, paths.select(best), log_prob[best], self.consistency
        )[0]

    def with_evidence(self, graph: KnowledgeGraph) -> Self:
        twin = super().with_evidence(graph)
        twin.index, twin.types = FactIndex.from_graph(graph), TypeFilter(graph)
        return twin

    def _environment(self, head: Tensor, rel: Tensor, hide: Tensor | None) -> Environment:
        return Environment(self.index, head, rel, hide, self.has_loops, self.options.max_actions)

    def _beams(
        self, head: Tensor, rel: Tensor, hide: Tensor | None
    ) -> Iterator[tuple[slice, Beam]]:
        options = self.options
        size = max(1, _WALKS_AT_ONCE * (64 if head.is_cuda else 1) // options.beam)
        for rows in (slice(start, start + size) for start in range(0, len(head), size)):
            graph = self._environment(head[rows], rel[rows], None if hide is None else hide[rows])
            beam = beam_search(self.policy, graph, options.hops, options.beam)
            if self.types.active:
                fits = self.types.allows(graph.rel[beam.query], beam.entity)
                beam = Beam(beam.paths, *(column[fits] for column in beam[1:]))
            yield rows, beam

    def _tables(self, source: Teacher | None) -> tuple[Tensor, Tensor]:
        """The entity and relation vectors of `source`, cut or padded to the walker's width."""
        if not isinstance(source, EmbeddingModel):
            raise InputError(
                f"{self.options.variant} needs a teacher with tables of vectors, "
                'or the setting vectors = "transe"'
            )
        entity, relation = (
            pad(table.detach(), (0, self.options.dim - table.size(1))).clone()
            for table in (source.entity, source.relation)
        )
        return entity, relation


def _variant(options: dict[str, Any]) -> dict[str, Any]:
    """The settings that the variant named in `options` stands for."""
    if (name := options.get("variant", "sce")) not in VARIANTS:
        raise unknown_name("walker", name, VARIANTS)
    return VARIANTS[name]
