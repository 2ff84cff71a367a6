import numpy as np
import pytest
import torch
from torch.testing import assert_close
from torch_geometric import nn as pyg

import kgreason
from kgreason.datasets import generate_family
from kgreason.errors import InputError
from kgreason.logic import check_proof
from kgreason.models import PyGTeacher, PyKEENTeacher

QUICK = {"mining": {"max_length": 2, "rules_per_relation": 10}, "student": {"epochs": 1}}


@pytest.fixture(scope="module")
def graph():
    return generate_family(40, generations=3).graph


@pytest.fixture(scope="module")
def pykeen(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYSTOW_HOME", str(tmp_path_factory.mktemp("pystow")))
        pytest.importorskip("pykeen.training")
        yield pytest.importorskip("pykeen")


def assert_scores_facts_as(teacher, expected, triples):
    head, rel, tail = triples.unbind(1)
    queries = [(head, rel, tail), (tail, rel + teacher.graph.num_relations, head)]
    for (source, directed, answer), scores in zip(queries, expected, strict=True):
        assert_close(teacher.score_all(source, directed).gather(1, answer[:, None])[:, 0], scores)
        assert_close(teacher.embed_and_score(source, directed, answer)[1], scores)


def assert_teaches(teacher, graph, folder):
    reasoner = kgreason.fit(graph, model="c-rcbm", teacher=teacher, config=QUICK)
    assert reasoner.evaluate().mrr > 0.5
    head, relation, _ = graph.named(graph.test_triples)[0]
    answers = reasoner.ask(head, relation)
    check_proof(answers[0].proofs[0], set(graph.named(graph.triples)))
    reasoner.save(folder)
    assert kgreason.load(folder, teacher=teacher).ask(head, relation) == answers
    with pytest.raises(InputError, match="needs its teacher"):
        kgreason.load(folder)


@pytest.mark.parametrize("cls", [pyg.ComplEx, pyg.DistMult, pyg.RotatE, pyg.TransE])
def test_pyg_scores_carry_over(cls, graph):
    model = cls(graph.num_entities, graph.num_relations, 8)
    scores = model(*graph.test_triples.unbind(1))
    assert_scores_facts_as(PyGTeacher(model, graph), [scores, scores], graph.test_triples)


def test_a_pyg_model_teaches(graph, tmp_path):
    torch.manual_seed(0)
    model = pyg.ComplEx(graph.num_entities, graph.num_relations, 16)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.03)
    for _ in range(100):
        optimizer.zero_grad()
        model.loss(*graph.triples.unbind(1)).backward()
        optimizer.step()
    assert_teaches(PyGTeacher(model, graph), graph, tmp_path)


def test_a_pyg_model_of_another_size_is_refused(graph):
    with pytest.raises(InputError, match="the model has 3 entities"):
        PyGTeacher(pyg.TransE(3, graph.num_relations, 8), graph)


def factory(pykeen, graph, triples, inverse=False):
    """With ids in another order than the graph's."""
    return pykeen.triples.TriplesFactory.from_labeled_triples(
        np.array(graph.named(triples)),
        entity_to_id={name: i for i, name in enumerate(reversed(graph.entity_names))},
        relation_to_id={name: i for i, name in enumerate(reversed(graph.relation_names))},
        create_inverse_triples=inverse,
    )


@pytest.mark.parametrize("inverse", [False, True])
@pytest.mark.parametrize("name", ["ComplEx", "TransE", "RESCAL"])
def test_pykeen_scores_carry_over_by_name(pykeen, graph, name, inverse):
    training = factory(pykeen, graph, graph.triples, inverse)
    model = getattr(pykeen.models, name)(triples_factory=training, embedding_dim=4, random_seed=0)
    entity, relation = training.entity_to_id, training.relation_to_id
    named = graph.named(graph.test_triples)
    ids = torch.tensor([(entity[h], relation[r], entity[t]) for h, r, t in named])
    tails = model.predict_t(ids[:, :2]).gather(1, ids[:, 2:])[:, 0]
    heads = model.predict_h(ids[:, 1:]).gather(1, ids[:, :1])[:, 0]
    teacher = PyKEENTeacher(model, training, graph)
    assert_scores_facts_as(teacher, [tails, heads], graph.test_triples)


@pytest.mark.filterwarnings("ignore:.*pin_memory")
def test_a_pykeen_model_teaches(pykeen, graph, tmp_path):
    training = factory(pykeen, graph, graph.triples, inverse=True)
    model = pykeen.models.ComplEx(
        triples_factory=training, embedding_dim=16, loss="crossentropy", random_seed=0
    )
    optimizer = torch.optim.Adam(model.parameters(), lr=0.1)
    loop = pykeen.training.LCWATrainingLoop(
        model=model, triples_factory=training, optimizer=optimizer
    )
    loop.train(training, num_epochs=20, batch_size=256, use_tqdm=False)
    assert_teaches(PyKEENTeacher(model, training, graph), graph, tmp_path)


def test_a_pykeen_model_that_saw_the_test_facts_is_refused(pykeen, graph):
    training = factory(pykeen, graph, torch.cat([graph.triples, graph.test_triples[:2]]))
    model = pykeen.models.TransE(triples_factory=training, random_seed=0)
    with pytest.raises(InputError, match="trained on 2 of this graph's held-out facts"):
        kgreason.fit(graph, teacher=PyKEENTeacher(model, training, graph), config=QUICK)
