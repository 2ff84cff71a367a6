import math
import random

import pytest
import torch

from kgreason.data import KnowledgeGraph
from kgreason.errors import InputError
from kgreason.evaluation import Evaluator
from kgreason.models import LinkPredictor
from tests.oracles import facts_of, random_graph


class Table(LinkPredictor):
    """Looks its scores up in `[entities, 2R, entities]`."""

    def __init__(self, graph, table, sparse=False):
        super().__init__(graph)
        size = graph.num_entities
        self.table, self.sparse = table.expand(size, 2 * graph.num_relations, size), sparse

    def predict(self, head, rel, hide=None):
        scores = self.table[head, rel]
        if not self.sparse:
            return scores
        present = scores != -torch.inf
        return torch.sparse_coo_tensor(
            present.nonzero().T,
            scores[present],
            scores.shape,
            device=scores.device,
            check_invariants=True,
        ).coalesce()

    def loss(self, batch):
        raise NotImplementedError


def split_graph(seed, typed):
    rng, source = random.Random(seed), random_graph(seed, entities=9, facts=70)
    facts = source.named(source.triples)
    rng.shuffle(facts)
    unseen = facts_of("e0 r0 stranger, stranger r1 e1, e2 novel e3")
    types = {name: rng.choice("uvwxyz") for name in source.entity_names[:8]} if typed else None
    return KnowledgeGraph.from_triples(facts[:20], facts[20:35], facts[35:] + unseen, types=types)


def ranks_by_sorting(graph, table):
    splits = graph.triples, graph.valid_triples, graph.test_triples
    known = {tuple(triple) for triple in torch.cat(splits).tolist()}
    seen, kind = graph.num_entities, graph.types_by_name()
    everyone = range(seen + len(graph.unseen_entities))
    ranks = []
    for side in (2, 0):
        for triple in graph.test_triples.tolist():
            source, relation = triple[2 - side], triple[1]
            name = graph.named(torch.tensor([triple]))[0][1]
            types = {kind.get(f[side]) for f in graph.named(graph.triples) if f[1] == name}
            keys = {}
            for entity in everyone:
                rival = (source, relation, entity) if side else (entity, relation, source)
                if entity != triple[side] and rival in known:
                    continue
                if source >= seen or relation >= graph.num_relations or entity >= seen:
                    keys[entity] = (1, -math.inf)
                elif kind.get(graph.entity_names[entity]) not in types | {None}:
                    keys[entity] = (0, 0)
                else:
                    rel = relation + (side == 0) * graph.num_relations
                    keys[entity] = (1, float(table[source, rel, entity]))
            order = sorted(keys.values(), reverse=True)
            places = [place for place, key in enumerate(order, 1) if key == keys[triple[side]]]
            ranks.append(sum(places) / len(places))
    return ranks


@pytest.mark.parametrize("typed", [False, True])
@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_ranks_equal_sorting(seed, sparse, typed):
    graph = split_graph(seed, typed)
    shape = graph.num_entities, 2 * graph.num_relations, graph.num_entities
    table = torch.randint(-3, 3, shape, generator=torch.Generator().manual_seed(seed)).float()
    table[table == -3] = -torch.inf
    expected, model = ranks_by_sorting(graph, table), Table(graph, table, sparse)
    with torch.device("meta"):
        assert Evaluator(graph).ranks(model).tolist() == expected
    assert Evaluator(graph, tail_only=True).ranks(model).tolist() == expected[: len(expected) // 2]
    metrics = Evaluator(graph).evaluate(model)
    assert metrics.queries == 2 * len(graph.test_triples)
    assert metrics.mrr == pytest.approx(sum(1 / rank for rank in expected) / len(expected))
    assert metrics.hits[3] == pytest.approx(sum(rank <= 3 for rank in expected) / len(expected))


@pytest.fixture
def five():
    return KnowledgeGraph.from_triples(facts_of("a s b, c s d, e r e"), test=facts_of("a r b"))


@pytest.mark.parametrize("score", [0.0, -math.inf])
@pytest.mark.parametrize("sparse", [False, True])
def test_five_tied_candidates_have_rank_three(five, score, sparse):
    assert Evaluator(five).ranks(Table(five, torch.tensor(score), sparse)).tolist() == [3, 3]


def test_scores_that_a_sigmoid_would_merge_stay_apart(five):
    model = Table(five, torch.tensor([50.0, 50.0 + 1e-12, 40, 30, 20], dtype=torch.double))
    assert Evaluator(five).ranks(model).tolist() == [1, 2]


@pytest.mark.parametrize("sparse", [False, True])
def test_nan_is_an_error(five, sparse):
    with pytest.raises(FloatingPointError):
        Evaluator(five).ranks(Table(five, torch.tensor([0, 1, math.nan, 2, 3]), sparse))


def test_the_protocol_names_its_directions(five):
    assert "both directions" in Evaluator(five).protocol
    assert "tails only" in Evaluator(five, tail_only=True).protocol


@pytest.mark.parametrize(
    ("scores", "coherence"),
    [([0, 0, 1, 0, 0], 1), ([0, 1, 1, 0, 0], 0.5), ([0, 1, 0, 0, 0], 0), ([-math.inf] * 5, 0)],
)
def test_coherence_shares_ties_evenly(five, scores, coherence):
    teacher = Table(five, torch.tensor([0.0, 1, 2, 0, 0]))
    student = Table(five, torch.tensor(scores).float(), sparse=True)
    assert Evaluator(five).evaluate(student, teacher).coherence == coherence


@pytest.mark.gpu
@pytest.mark.parametrize("sparse", [False, True])
def test_a_gpu_gives_the_same_ranks(sparse):
    graph = split_graph(0, typed=True)
    size, on_gpu = graph.num_entities, graph.clone().to("cuda")
    table = torch.randint(4, (size, 2 * graph.num_relations, size)).log()
    ranks = Evaluator(on_gpu).ranks(Table(on_gpu, table.cuda(), sparse))
    assert ranks.tolist() == ranks_by_sorting(graph, table)


@pytest.mark.parametrize("convert", [torch.clone, torch.Tensor.long, torch.Tensor.numpy])
def test_a_plain_function_is_ranked_like_a_model(convert):
    graph = split_graph(0, typed=True)
    size, evaluator = graph.num_entities, Evaluator(graph)
    table = torch.randint(4, (size, 2 * graph.num_relations, size)).float()
    expected = evaluator.evaluate(Table(graph, table))
    assert evaluator.evaluate(lambda head, rel: convert(table[head, rel])) == expected


def test_the_filter_leaves_the_weights_of_a_model_alone():
    graph = split_graph(0, typed=False)
    popularity = torch.arange(graph.num_entities).float()
    model = Table(graph, popularity)
    model.predict = lambda head, rel, hide=None: popularity.expand(len(head), -1)
    assert torch.equal(Evaluator(graph).ranks(model), Evaluator(graph).ranks(model.predict))
    assert torch.equal(popularity, torch.arange(graph.num_entities).float())


def test_scores_of_the_wrong_shape_are_refused():
    with pytest.raises(InputError, match=r"shape \[queries, entities\]"):
        Evaluator(split_graph(0, typed=False)).evaluate(lambda head, rel: head)
