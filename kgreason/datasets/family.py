"""A generated family graph whose true rules and true facts are known."""

from dataclasses import dataclass
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from kgreason.data import KnowledgeGraph
from kgreason.datasets.kinship import RELATIONS, planted_rules
from kgreason.datasets.population import Population, populate
from kgreason.errors import InputError
from kgreason.logic import Rule
from kgreason.ops import distinct_rows, find_all, seeded_hash

# Each misleading relation, and the ties with which it tends to coincide.
_MISLEADING = {
    "friend": ("sibling", "spouse"),
    "neighbour": ("parent", "child", "parents_sibling"),
}
FAMILY_RELATIONS = sorted(chain(_MISLEADING, *RELATIONS.values()))


@dataclass(frozen=True)
class FamilyGraph:
    """A generated graph and its ground truth.

    Attributes:
        graph: the evidence, and validation and test facts. Only kinship is held out.
        rules: every chain rule of up to two atoms that holds without exception in `complete`.
        complete: `[facts, 3]`, all true facts in the ids of `graph`, the missing ones included.
    """

    graph: KnowledgeGraph
    rules: list[Rule]
    complete: Tensor


def generate_family(
    num_people: int = 400,
    seed: int = 0,
    missing: float = 0.1,
    *,
    generations: int = 4,
    misleading: float = 1.0,
) -> FamilyGraph:
    """Generates intermarried families. `r(a,b)` reads "a is the r of b".

    Args:
        missing: the share of the kinship facts that no split has.
        misleading: about how many `friend` facts, and how many `neighbour` facts, there are for
            each person. Half of them join relatives, and they imply nothing.
    """
    if generations < 3 or num_people < 4 * generations:
        raise InputError(
            "a family graph needs at least 3 generations of at least 4 people, "
            f"not {num_people} people in {generations}"
        )
    if not 0 <= missing < 1:
        raise InputError(f"missing must be at least 0 and below 1, not {missing}")
    if not 0 <= misleading < num_people:
        raise InputError(f"misleading must be at least 0 and below num_people, not {misleading}")

    rng = np.random.default_rng(seed % 2**64)
    people = populate(num_people, generations, rng)
    ties = _ties(people)
    kinship = {
        name: pairs[people.male[pairs[:, 0]] == male]
        for kind, pairs in ties.items()
        for male, name in enumerate(RELATIONS[kind])
    }
    acquaintance = {}
    for name, kinds in _MISLEADING.items():
        half = round(misleading * num_people / 2)
        relatives = rng.choice(np.concatenate([ties[kind] for kind in kinds]), half)
        pairs = np.concatenate([relatives, rng.integers(num_people, size=(half, 2))])
        acquaintance[name] = pairs[pairs[:, 0] != pairs[:, 1]]

    # Ids follow the names' order, as in any other graph, and so betray no generation or sex.
    entity_id = np.argsort(np.argsort(people.names))
    true, noise = _triples(kinship, entity_id), _triples(acquaintance, entity_id)
    known = true[torch.from_numpy(rng.random(len(true)) >= missing)]
    graph = KnowledgeGraph(known[:, [0, 2]].T, known[:, 1], sorted(people.names), FAMILY_RELATIONS)
    graph = _split(graph, seed)
    graph = graph.replace(distinct_rows(torch.cat([graph.triples, noise])))
    return FamilyGraph(graph, planted_rules(), distinct_rows(torch.cat([true, noise])))


def _split(graph: KnowledgeGraph, seed: int) -> KnowledgeGraph:
    """A benchmark's split: facts leave one by one, even where an inverse fact stays behind."""
    triples = graph.triples[seeded_hash(seed, *graph.triples.unbind(1)).argsort(stable=True)]
    # The last fact of each entity and of each relation stays.
    names = (triples + triples.new_tensor([0, graph.num_entities, 0])).flatten()
    row = torch.arange(len(triples), device=graph.device)
    last = row.new_full((graph.num_entities + graph.num_relations,), -1)
    last.scatter_reduce_(0, names, row.repeat_interleave(3), "amax")
    movable = row[~torch.isin(row, last)]
    size = min(len(row) // 10, 5_000, len(movable) // 2)
    valid, test = (distinct_rows(triples[part]) for part in movable[: 2 * size].view(2, size))
    evidence = triples[~torch.isin(row, movable[: 2 * size])]
    return graph.replace(evidence, valid_triples=valid, test_triples=test)


def _ties(people: Population) -> dict[str, np.ndarray]:
    """The pairs `[n, 2]` for each kind of tie."""
    children = np.flatnonzero(people.born_to >= 0)
    couple = people.born_to[children]
    parent = np.stack([people.couples[couple].ravel(), children.repeat(2)], axis=1)
    child_of_couple = np.stack([children, couple], axis=1)
    sibling = _compose(child_of_couple, child_of_couple[:, ::-1])
    sibling = sibling[sibling[:, 0] != sibling[:, 1]]
    parents_sibling = _compose(sibling, parent)
    return {
        "parent": parent,
        "child": parent[:, ::-1],
        "spouse": np.concatenate([people.couples, people.couples[:, ::-1]]),
        "sibling": sibling,
        "parents_sibling": parents_sibling,
        "siblings_child": parents_sibling[:, ::-1],
        "grandparent": _compose(parent, parent),
    }


def _compose(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Each `(a, c)` with `(a, b)` in `left` `[n, 2]` and `(b, c)` in `right` `[m, 2]`."""
    right = right[right[:, 0].argsort(kind="stable")]
    row, position = find_all(*(torch.from_numpy(x.copy()) for x in (right[:, 0], left[:, 1])))
    return np.stack([left[row.numpy(), 0], right[position.numpy(), 1]], axis=1)


def _triples(pairs: dict[str, np.ndarray], entity_id: np.ndarray) -> Tensor:
    """The facts `[facts, 3]` for each relation's `pairs` `[n, 2]`; `entity_id` is `[people]`."""
    blocks = [
        np.insert(entity_id[people], 1, FAMILY_RELATIONS.index(relation), axis=1)
        for relation, people in pairs.items()
    ]
    return distinct_rows(torch.from_numpy(np.concatenate(blocks)).long())
