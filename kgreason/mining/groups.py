"""Which relations have anything to do with one another."""

from typing import NamedTuple

import torch
from torch import Tensor

from kgreason.data import FactIndex
from kgreason.ops import group_rows


class Groups(NamedTuple):
    """Relations that share entities, directly or through others. Each field is `[relations]`.

    Attributes:
        group: the lowest relation of each one's group.
        is_leaf: each of its facts has an entity that is in no other fact, as a unique attribute
            has. No chain can explain such a fact or pass through it, so it is a group by itself.
        entities: how many entities its group has.
    """

    group: Tensor
    is_leaf: Tensor
    entities: Tensor


def related(index: FactIndex) -> Groups:
    size, (head, relation, tail) = index.num_relations, index.triples.unbind(1)
    degree, group = index.rowptr.diff(), torch.arange(size, device=head.device)
    is_leaf = relation[degree[head].minimum(degree[tail]) > 1].bincount(minlength=size) == 0
    runs = (index.keys // index.num_entities).unique_consecutive()
    entity, rel = runs // (2 * size), runs % size
    linking, via, before = entity[~is_leaf[rel]], rel[~is_leaf[rel]], group - 1
    while not torch.equal(group, before):
        lowest = torch.full_like(degree, size).scatter_reduce_(0, linking, group[via], "amin")
        before, group = group, group.scatter_reduce(0, via, group[lowest[linking]], "amin")
    members = group[rel[group_rows([entity, group[rel]])[0]]]
    return Groups(group, is_leaf, members.bincount(minlength=size)[group])
