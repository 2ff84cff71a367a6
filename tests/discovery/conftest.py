import random

import pytest

import kgreason
from kgreason import KnowledgeGraph
from kgreason.datasets import generate_family
from kgreason.discovery import Calibration, Judge


@pytest.fixture(scope="session")
def truth():
    """All facts of a family, in a random order."""
    people = generate_family(120, generations=3, missing=0)
    facts = people.graph.named(people.complete)
    random.Random(0).shuffle(facts)
    return facts


@pytest.fixture(scope="session")
def facts(truth):
    """A fifth of the truth is missing."""
    return truth[len(truth) // 5 :]


@pytest.fixture(scope="session")
def fitted(quick):
    """Fits one list of facts, so that `fit` holds some out."""

    def fit(facts, model="additive", **parts):
        graph = KnowledgeGraph.from_triples(facts, **parts)
        return kgreason.fit(graph, model=model, config=quick, progress=False)

    return fit


@pytest.fixture(scope="session")
def trained(facts, fitted):
    return fitted(facts)


@pytest.fixture(scope="session")
def judge_of():
    def build(reasoner, corrections=None, *, false=(), accepted=()):
        """The same model, calibrated again if it is given verdicts."""
        graph, calibration = reasoner.graph.with_false_facts(false), reasoner.calibration
        if false or accepted:
            graph, ids = graph.encode(accepted)
            graph = graph.replace(
                graph.edge_index.new_tensor(graph.triples.tolist() + ids.tolist())
            )
            calibration = Calibration.fit(reasoner.model.with_evidence(graph), graph, ids)
        evidence = graph.with_borrowed_facts()
        return Judge(reasoner.model.with_evidence(evidence), evidence, calibration, corrections)

    return build


@pytest.fixture(scope="session")
def judge(trained, judge_of):
    return judge_of(trained)


@pytest.fixture(scope="session")
def ids_of():
    def encode(judge, *facts):
        entity, relation = judge.graph.entity_ids(), judge.graph.relation_ids()
        ids = [(entity[h], relation[r], entity[t]) for h, r, t in facts]
        return judge.graph.edge_index.new_tensor(ids)

    return encode
