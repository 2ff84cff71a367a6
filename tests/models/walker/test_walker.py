import math
from collections import Counter
from contextlib import nullcontext

import pytest
import torch
from torch.testing import assert_close

from kgreason import memory
from kgreason.data import KnowledgeGraph, Queries
from kgreason.errors import InputError
from kgreason.models.kge import TransE
from kgreason.models.walker import STOP, Walker
from kgreason.models.walker.rollout import roll_out
from kgreason.testing import ModelContract, dense
from kgreason.training import train
from tests.models.walker.dense import DensePolicy
from tests.oracles import facts_of, random_graph
from tests.simulated_gpu import simulated_gpu


class TestSCE(ModelContract):
    variant = "sce"

    def make_model(self, graph):
        teacher = TransE(graph, dim=8, epochs=2, batch_size=128)
        train(teacher, graph, progress=False)
        options = {"dim": 8, "epochs": 1, "rollouts": 4, "hops": 3, "beam": 6, "max_actions": 12}
        return Walker(graph, teacher, variant=self.variant, **options)


class TestRARL(TestSCE):
    variant = "rarl"


class TestRF2(TestSCE):
    variant = "rf2"


class TestPSAgent(TestSCE):
    variant = "ps-agent"


class TestLMHKGR(TestSCE):
    variant = "lmh-kgr"


@pytest.fixture(params=[nullcontext, simulated_gpu], ids=["compiled", "tensors"])
def either_form(request):
    with request.param():
        yield


def sharp_walker(graph, **options):
    """Untrained, with weights large enough for its probabilities to differ."""
    torch.manual_seed(0)
    defaults = {"variant": "minerva", "dim": 8, "dropout": 0, "mixed_precision": False}
    walker = Walker(graph, **defaults | options)
    for parameter in walker.parameters():
        torch.nn.init.normal_(parameter, std=0.4)
    return walker.eval()


def training_queries(graph):
    return Queries.from_facts(graph)


def sample(walker, batch, rollouts, dropout=0.0):
    graph = walker._environment(batch.head, batch.rel, batch.hide)
    return roll_out(walker.policy, graph, walker.options.hops, rollouts, dropout, batch.tail)


def enumerated(walker, query):
    """The log-probability of every walk of one query, by its relations and entities."""
    head, rel, _, hide = map(int, query)
    relations, entities, total = DensePolicy(walker).search(head, rel, hide, walker.options.hops)
    return dict(zip(map(tuple, torch.cat([relations, entities], 1).tolist()), total, strict=True))


def keys(walks):
    paths = walks.paths.select(walks.path)
    return list(map(tuple, torch.cat([paths.relations, paths.entities], dim=1).tolist()))


@pytest.mark.parametrize("hops", [1, 2, 3])
def test_probabilities_and_gradients_equal_the_dense_policy(hops, either_form):
    walker = sharp_walker(graph := random_graph(hops), hops=hops)
    batch = training_queries(graph)
    walks = sample(walker, batch, rollouts=5, dropout=0.5)
    every = [enumerated(walker, query) for query in zip(*batch, strict=True)]
    rows = walks.is_answer[walks.path].nonzero()[:, 0].tolist()
    sampled = keys(walks)
    ours = walks.log_prob.sum(dim=1)[rows]
    theirs = torch.stack([every[row // 5][sampled[row]] for row in rows])
    assert_close(ours, theirs, atol=1e-4, rtol=1e-4)
    gradients = (torch.autograd.grad(x.sum(), list(walker.parameters())) for x in (ours, theirs))
    assert_close(*gradients, atol=1e-3, rtol=1e-3)


def test_walks_are_sampled_as_often_as_the_policy_says(either_form):
    walker = sharp_walker(graph := random_graph(0), hops=2)
    query = training_queries(graph).select(slice(1))
    counts = Counter(keys(sample(walker, query, rollouts=20_000)))
    for walk, log_prob in enumerated(walker, query).items():
        assert counts[walk] / 20_000 == pytest.approx(log_prob.exp().item(), abs=0.01)


@pytest.mark.parametrize("dropout", [0.0, 0.8])
def test_the_baseline_adds_nothing_to_the_expected_gradient(dropout, either_form):
    walker = sharp_walker(graph := random_graph(0), hops=2)
    walks = sample(walker, training_queries(graph).select(slice(1)), 100_000, dropout)

    def gradient(weight):
        total = (weight * walks.log_prob).sum() / weight.sum()
        return torch.autograd.grad(total, walker.policy.entity, retain_graph=True)[0].norm()

    assert gradient(walks.kept) < 0.02
    assert (gradient(torch.ones_like(walks.kept)) > 0.05) == bool(dropout)


@pytest.mark.parametrize("dropout", [0.0, 0.3, 0.8])
def test_the_loss_has_the_gradient_of_plain_reinforce(dropout):
    def reward(paths, answer):
        return torch.where(paths.end == answer, 1.0, 0.05)[:, None] * torch.tensor([1.0, 2.0])

    options = {"hops": 2, "rollouts": 40_000, "entropy": 0, "action_dropout": dropout}
    walker = sharp_walker(graph := random_graph(0), reward=reward, **options)
    batch = training_queries(graph).select(slice(6))
    walks = sample(walker, batch, 40_000, dropout)
    earned = (reward(walks.paths, batch.tail[walks.query]) * walks.is_answer[:, None])[walks.path]
    assert (earned == 1).any()
    plain = -(earned * walks.log_prob).sum(dim=1).mean()
    expected, actual = (
        torch.autograd.grad(loss, walker.policy.entity)[0] for loss in (plain, walker.loss(batch))
    )
    assert (actual - expected).norm() < 0.05 * expected.norm()


@pytest.mark.parametrize("width", [2, 10_000])
@pytest.mark.parametrize("seed", range(3))
def test_beam_search_equals_a_dense_one_and_when_wide_enumeration(seed, width):
    walker = sharp_walker(graph := random_graph(seed), hops=3, beam=width).requires_grad_(False)
    batch = training_queries(graph)
    scores = dense(walker.predict(batch.head, batch.rel, batch.hide))
    for row, (head, rel, _, hide) in enumerate(zip(*(c.tolist() for c in batch), strict=True)):
        limit = width if width == 2 else None
        _, entities, total = DensePolicy(walker).search(head, rel, hide, 3, limit)
        expected = torch.full((graph.num_entities,), -torch.inf)
        expected.scatter_reduce_(0, entities[:, -1], total.exp(), "amax")
        assert_close(scores[row].float(), expected, atol=1e-5, rtol=1e-3)


@pytest.mark.parametrize("max_actions", [2, 400])
def test_no_training_path_uses_its_own_edge_and_every_step_is_a_fact(max_actions):
    walker = sharp_walker(graph := random_graph(1), hops=3, max_actions=max_actions)
    batch = training_queries(graph)
    walks = sample(walker, batch, rollouts=200, dropout=0.9)
    paths, facts = walks.paths, graph.triples.tolist()
    for row, query in enumerate(walks.query.tolist()):
        here = int(paths.head[row])
        for rel, there in zip(
            paths.relations[row].tolist(), paths.entities[row].tolist(), strict=True
        ):
            if rel == STOP:
                assert there == here
            else:
                fact = [here, rel, there] if rel < 3 else [there, rel - 3, here]
                assert facts.index(fact) != batch.hide[query]
            here = there


def test_a_dead_end_earns_nothing_and_no_walk_ends_on_a_known_answer():
    graph = KnowledgeGraph.from_triples(facts_of("a r b, a r c, x r y, c s b"))
    walker = sharp_walker(
        graph, hops=2, reward=lambda paths, answer: torch.ones(len(answer)), entropy=0
    )
    walks = sample(walker, training_queries(graph).select(torch.tensor([0, 3])), rollouts=100)
    earning = walks.is_answer
    assert walker.loss(training_queries(graph).select(torch.tensor([3]))) == 0
    assert set(walks.query[earning].tolist()) == {0}
    assert set(walks.paths.end[earning].tolist()) == {graph.entity_ids()["b"]}


def test_a_reward_of_the_wrong_shape_is_refused():
    walker = sharp_walker(graph := random_graph(0), reward=lambda paths, answer: torch.ones(1, 1))
    with pytest.raises(InputError, match="shape"):
        walker.loss(training_queries(graph))


def test_an_entity_with_no_visible_edge_has_no_answer():
    walker = sharp_walker(graph := KnowledgeGraph.from_triples(facts_of("a r b")))
    batch = training_queries(graph)
    assert len(walker.predict(batch.head, batch.rel, batch.hide).values()) == 0
    assert walker.explain(*batch) == [[], []]
    assert walker.loss(batch).isfinite()


def test_no_query_gives_no_score():
    walker, nothing = sharp_walker(graph := random_graph(0)), torch.zeros(0, dtype=torch.long)
    assert walker.predict(nothing, nothing).shape == (0, graph.num_entities)


@pytest.mark.parametrize("size", [1, 60, 3000])
def test_a_small_graph_gets_hundreds_of_steps(size):
    graph = KnowledgeGraph.from_triples([(f"e{i}", "r", f"e{i + 1}") for i in range(size)])
    options = Walker(graph, variant="minerva").options
    assert 400 <= options.epochs * math.ceil(2 * size / options.batch_size) < 500


@pytest.mark.parametrize(("entities", "warm_start"), [(150, 0), (1500, 0.8)])
def test_a_large_graph_gets_a_warm_start_unless_most_entities_are_linked(entities, warm_start):
    fact = torch.arange(15_000)
    edges = torch.stack([fact % entities, fact // entities])
    graph = KnowledgeGraph(edges, fact * 0, [f"e{i:04}" for i in range(entities)], ["r"])
    assert Walker.defaults(graph)["warm_start"] == warm_start


def test_the_soft_rewards_teacher_cannot_see_the_fact_that_is_asked_for():
    class Peeking(TransE):
        def embed_and_score(self, head, rel, tail, hide=None):
            seen.update(zip(head.tolist(), rel.tolist(), hide.tolist(), strict=True))
            return super().embed_and_score(head, rel, tail)

    graph, seen = KnowledgeGraph.from_triples(facts_of("a r b, b r c, a s c, c s b")), set()
    walker = Walker(graph, Peeking(graph, dim=4), variant="minerva", soft_reward=True, dim=4)
    walker.loss(batch := walker.training_queries())
    assert seen == {(head, rel, hide) for head, rel, _, hide in torch.stack(batch).T.tolist()}


def test_the_entropy_and_its_gradient_equal_the_dense_policys():
    walker = sharp_walker(graph := random_graph(0), hops=1)
    batch, oracle = training_queries(graph), DensePolicy(walker)
    query = batch.head, batch.head, batch.rel, batch.hide, batch.head < 0
    log_prob = oracle.actions(oracle.start(batch.head), *query, last=True)[2].clamp(min=-80)
    open_rows = (log_prob > -80).any(dim=1).nonzero()[:, 0]
    expected = -(log_prob.exp() * log_prob).sum(dim=1)[open_rows].mean()
    actual = sample(walker, batch.select(open_rows), rollouts=3).entropy
    assert_close(actual, expected)
    assert_close(*(torch.autograd.grad(x, walker.policy.entity) for x in (actual, expected)))


@pytest.mark.parametrize("dropout", [0.0, 0.7])
def test_both_forms_offer_a_hubs_actions_alike_and_drop_the_same(dropout):
    walker = sharp_walker(graph := random_graph(1), hops=1, max_actions=2)
    batch, results = training_queries(graph), []
    for form in nullcontext, simulated_gpu:
        torch.manual_seed(0)
        with form():
            scores = dense(walker.predict(batch.head, batch.rel, batch.hide))
            results.append((scores, sample(walker, batch, 20, dropout).kept))
    assert_close(*results, atol=1e-5, rtol=1e-4)


def test_the_memory_budget_splits_a_batch_and_changes_no_score(monkeypatch):
    walker = sharp_walker(graph := random_graph(1), hops=3)
    batch = training_queries(graph)
    expected = dense(walker.predict(batch.head, batch.rel, batch.hide))
    assert walker.queries_in_a_pass() == walker.options.batch_size
    monkeypatch.setattr(memory, "_budget", 0.001)
    assert walker.queries_in_a_pass() < walker.options.batch_size
    assert_close(
        dense(walker.predict(batch.head, batch.rel, batch.hide)), expected, atol=1e-5, rtol=1e-4
    )
