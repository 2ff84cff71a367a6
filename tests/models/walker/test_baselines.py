"""The parts that set the baselines apart, on graphs that can be worked out by hand."""

import math

import pytest
import torch
from torch.testing import assert_close

from kgreason.data import KnowledgeGraph
from kgreason.logic import Atom, Rule, Variable
from kgreason.models.kge import TransE
from kgreason.models.walker import STOP, Paths, Walker, binary_reward
from kgreason.models.walker.beam import beam_search
from kgreason.models.walker.optimizer import MuonAdam
from kgreason.models.walker.rewards import SimilarityReward
from kgreason.models.walker.starts import imitation_loss, search_towards, with_width
from kgreason.ops.selection import best_in_runs
from kgreason.training import train
from tests.models.walker.test_walker import enumerated, sample, sharp_walker, training_queries
from tests.oracles import facts_of, random_graph

# From a, `r` then `s` reaches x twice, and y and z once. The first fact is the one asked for.
FORK = KnowledgeGraph.from_triples(
    facts_of("a q x, a q z, a r b, a r c, b s x, c s x, c s y, c s z, a t d, d t x")
)
E, R = FORK.entity_ids(), FORK.relation_ids()
ASKED = training_queries(FORK).select(
    torch.tensor([FORK.named(FORK.triples).index(("a", "q", "x"))])
)


def walks(*texts):
    """Paths from a for the query q, each given as `relation entity relation entity`."""
    steps = torch.tensor([[(R | E | {"-": STOP})[w] for w in text.split()] for text in texts])
    head, rel = (column.expand(len(texts)) for column in ASKED[:2])
    return Paths(head, rel, steps[:, ::2], steps[:, 1::2])


def rewards(walker, paths):
    tail, hide = (column.expand(len(paths.head)) for column in ASKED[2:])
    return walker.step_rewards(paths, tail, hide)[:, 0].tolist()


def test_ps_agent_limits_a_reward_to_the_confidence_of_its_relations():
    walker = sharp_walker(FORK, hops=2, path_confidence=True)
    # Of the four walks, two reach the answer and one a known answer.
    assert rewards(walker, walks("r b s x", "t d t x", "r c s y")) == [0.75, 1, 0]


def test_ps_agent_counts_a_hubs_walks_from_a_sample():
    facts = "a q x, a r b, a r c, b s x, " + ", ".join(f"c s n{i}" for i in range(99))
    graph = KnowledgeGraph.from_triples(facts_of(facts))
    e, r = graph.entity_ids(), graph.relation_ids()
    columns = [e["a"]], [r["q"]], [[r["r"], r["s"], STOP]], [[e["b"], e["x"], e["x"]]]
    paths = Paths(*map(torch.tensor, columns))
    walker = sharp_walker(graph, hops=3, path_confidence=True)
    reward = walker.step_rewards(paths, paths.end, torch.tensor([-1]))
    assert_close(reward, torch.full((1, 3), 0.01))


def test_rf2_pays_a_miss_its_similarity_to_the_answer():
    reward = SimilarityReward(torch.tensor([[5.0, 0], [3, 4], [-8, -4]]))
    ends = torch.arange(3)
    paths = Paths(ends, ends, ends[:, None], ends[:, None])
    assert reward(paths, ends * 0).tolist() == pytest.approx([1, 0.6**8, 0])


@pytest.mark.parametrize("final_stop", [False, True])
def test_rf2_never_moves_on_after_a_stop(final_stop):
    walker = sharp_walker(graph := random_graph(0), hops=3, final_stop=final_stop)
    moves = sample(walker, training_queries(graph), rollouts=20).paths.moves
    assert (moves[:, 1:] & ~moves[:, :-1]).any() != final_stop


def rule_walker(**options):
    x, y, z = map(Variable, "XYZ")
    rule = Rule(Atom(x, "q", y), (Atom(x, "t", z), Atom(z, "t", y)), 0.5, distinct=True)
    return sharp_walker(FORK, hops=2, variant="rarl", rules=[rule], **options)


@pytest.mark.parametrize("backwards", [False, True])
def test_rarl_knows_a_rule_from_both_ends(backwards):
    walker, shift = rule_walker(), backwards * len(R)
    head = ASKED.tail if backwards else ASKED.head
    graph = walker._environment(head, ASKED.rel + shift, ASKED.hide)
    beam = beam_search(walker.policy, graph, 2, 100)
    follows = (beam.whole().relations == R["t"] + shift).all(dim=1)
    assert follows.sum() == 1
    assert_close(walker.guide.best_weight(beam, 0), follows * 0.5)


def test_rarl_takes_random_walks_then_unmasked_rules_then_the_likeliest():
    def shares(walker):
        head, rel, _, hide = (column.expand(2000) for column in ASKED)
        beam = beam_search(walker.policy, walker._environment(head, rel, hide), 2, 100)
        chosen = best_in_runs(walker.guide(beam), beam.query, 1)
        size = len(beam.query) // 2000
        first = beam.select(torch.arange(size))
        follows = (first.whole().relations == R["t"]).all(dim=1)
        likeliest = first.log_prob == first.log_prob.max()
        return (chosen % size).bincount(minlength=size) / 2000, (follows + likeliest * 1.0) / 2

    assert_close(*shares(rule_walker(rollouts=1, random_share=0)), atol=0.04, rtol=0)
    drawn, _ = shares(rule_walker(rollouts=1, random_share=1))
    assert_close(drawn, drawn * 0 + 1 / len(drawn), atol=0.04, rtol=0)


@pytest.mark.parametrize("hops", [2, 3])
def test_a_warm_start_has_the_gradient_of_the_likelihood_of_all_right_walks(hops):
    walker = sharp_walker(FORK, hops=hops)
    graph = walker._environment(ASKED.head, ASKED.rel, ASKED.hide)
    # For two hops, only the three walks that can still reach the answer fit.
    beam = search_towards(ASKED.tail, walker.policy, graph, hops, 3 if hops == 2 else 100)
    every = enumerated(walker, ASKED).items()
    right = [x + math.log(1 + (w[hops - 1] == R["t"])) for w, x in every if w[-1] == E["x"]]
    beam = beam.select((beam.entity == E["x"]).nonzero()[:, 0])
    losses = (
        imitation_loss(beam, 1.0 + (beam.relation == R["t"]), 1),
        -torch.stack(right).logsumexp(0),
    )
    assert_close(*(torch.autograd.grad(loss, walker.policy.entity) for loss in losses))


def test_lmh_kgr_trains_its_embeddings_first_and_then_holds_them_close():
    def trained(**options):
        torch.manual_seed(0)
        walker = Walker(FORK, TransE(FORK, dim=8), variant="lmh-kgr", dim=8, hops=2, **options)
        before = walker.policy.hidden.weight.clone()
        train(walker, FORK, progress=False)
        return walker, torch.equal(before, walker.policy.hidden.weight)

    walker, untouched = trained(path_encoder=1, epochs=60, learning_rate=0.03)
    right, wrong = walker.encoder(walker.policy, walks("r c s x", "r c s y"))
    assert untouched
    assert right > 0 > wrong
    loose, close = (trained(closeness=weight, epochs=30)[0] for weight in (0, 100))
    drifts = [w.encoder.drift(w.policy, training_queries(FORK)) for w in (loose, close)]
    assert drifts[1] < drifts[0] / 2


@pytest.mark.parametrize("hops", [1, 4])
@pytest.mark.parametrize("variant", ["sce", "ps-agent", "lmh-kgr", "rarl", "rf2"])
def test_every_stage_survives_a_graph_with_no_path(variant, hops):
    graph = KnowledgeGraph.from_triples(facts_of("a r b"))
    options = {"variant": variant, "dim": 8, "hops": hops, "epochs": 5, "warm_start": 0.5}
    walker = Walker(graph, TransE(graph, dim=8), **options)
    train(walker, graph, progress=False)
    assert all(weight.isfinite().all() for weight in walker.parameters())


def test_narrowed_vectors_keep_their_distances_where_they_fit():
    torch.manual_seed(0)
    basis = torch.randn(3, 9)
    tables = torch.randn(5, 3) @ basis, torch.randn(4, 3) @ basis
    assert_close(torch.cdist(*with_width(3, *tables)), torch.cdist(*tables), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("shape", [(8, 24), (24, 8)])
def test_the_optimiser_steps_as_torchs_muon_and_adam_do(shape):
    torch.manual_seed(0)
    ours, theirs = ([torch.zeros(size, requires_grad=True) for size in (shape, 5)] for _ in "ab")
    same = {"weight_decay": 0, "momentum": 0.9, "adjust_lr_fn": "match_rms_adamw"}
    optimisers = [
        MuonAdam(ours[:1], ours[1:], 0.1, bf16=False),
        torch.optim.Muon(theirs[:1], 0.15, **same),
        torch.optim.Adam(theirs[1:], 0.1, (0.9, 0.99)),
    ]
    for _ in range(3):
        for own, other in zip(ours, theirs, strict=True):
            own.grad = torch.randn_like(own)
            other.grad = own.grad.clone()
        for optimiser in optimisers:
            optimiser.step()
    assert_close(ours, theirs, atol=0.01, rtol=0)


def test_a_reward_of_ones_own_gets_no_warm_start_unless_it_is_asked_for(monkeypatch):
    monkeypatch.setattr(Walker, "defaults", lambda *_: {"warm_start": 0.8})
    own = {"reward": binary_reward}
    walkers = (Walker(FORK, variant="multi-hop", **x) for x in ({}, own, own | {"warm_start": 0.5}))
    assert [walker.options.warm_start for walker in walkers] == [0.8, 0, 0.5]
