"""From the names in triples to their ids."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, count, filterfalse
from typing import Self

import numpy as np
import torch
from torch import Tensor

NamedTriple = tuple[str, str, str]


@dataclass(frozen=True, eq=False)
class CodedTriples:
    """Named triples with no tuple for each. Every name is listed once, and is in use.

    Attributes:
        ids: `[n, 3]` on the CPU, as head, relation, tail: positions in the two lists.
    """

    entities: list[str]
    relations: list[str]
    ids: Tensor

    @classmethod
    def of(cls, triples: Iterable[NamedTriple]) -> Self:
        if isinstance(triples, cls):
            return triples
        entities: dict[str, int] = {}
        relations: dict[str, int] = {}
        ids: list[int] = []
        for head, relation, tail in triples:
            ids.append(entities.setdefault(head, len(entities)))
            ids.append(relations.setdefault(relation, len(relations)))
            ids.append(entities.setdefault(tail, len(entities)))
        table = torch.from_numpy(np.array(ids, dtype=np.int64)).view(-1, 3)
        return cls(list(entities), list(relations), table)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        entities: dict[str, int] = {}
        relations: dict[str, int] = {}
        tables = []
        for part in parts:
            entity, relation = (
                np.array([ids.setdefault(name, len(ids)) for name in names], np.int64)
                for ids, names in ((entities, part.entities), (relations, part.relations))
            )
            heads, kinds, tails = part.ids.numpy().T
            tables.append(np.stack([entity[heads], relation[kinds], entity[tails]], axis=1))
        return cls(list(entities), list(relations), torch.from_numpy(np.concatenate(tables)))

    def select(self, kept: np.ndarray) -> "CodedTriples":
        """The triples for which `kept` `[n]` holds."""
        if kept.all():
            return self
        ids = self.ids.numpy()[kept]
        names = []
        for listed, columns in ((self.entities, ids[:, ::2]), (self.relations, ids[:, 1])):
            used = np.bincount(columns.ravel()) > 0
            columns[:] = (used.cumsum() - 1)[columns]
            names.append(list(compress(listed, used.tolist())))
        return CodedTriples(names[0], names[1], torch.from_numpy(ids))

    def mentions(self, entities: list[str], relations: list[str]) -> np.ndarray:
        """`[n]`: whether each triple has one of these names."""
        found = np.zeros(len(self), bool)
        for column, listed in enumerate((self.entities, self.relations, self.entities)):
            for name in filter(listed.__contains__, relations if column == 1 else entities):
                found |= self.ids.numpy()[:, column] == listed.index(name)
        return found

    def __len__(self) -> int:
        return len(self.ids)

    def __iter__(self) -> Iterator[NamedTriple]:
        for part in self.ids.split(2**16):
            for head, relation, tail in zip(*part.T.tolist(), strict=True):
                yield self.entities[head], self.relations[relation], self.entities[tail]


def encode_facts(
    triples: Iterable[NamedTriple], entities: list[str], relations: list[str]
) -> Tensor:
    """Sorted, distinct ids `[n, 3]`. New names join the two lists, in alphabetical order."""
    coded = CodedTriples.of(triples)
    entity, relation = _extend(entities, coded.entities), _extend(relations, coded.relations)
    heads, kinds, tails = (
        column if ids is None else ids[column]
        for ids, column in zip((entity, relation, entity), coded.ids.numpy().T, strict=True)
    )
    entity_bits, relation_bits = len(entities).bit_length(), len(relations).bit_length()
    if not len(coded) or 2 * entity_bits + relation_bits > 63:
        return torch.from_numpy(np.unique(np.stack([heads, kinds, tails], axis=1), axis=0))
    # One integer a fact, in place: large temporary arrays would cost more than the sort.
    keys = heads << relation_bits
    keys |= kinds
    keys <<= entity_bits
    keys |= tails
    keys.sort()
    keys = keys[np.append(True, keys[1:] != keys[:-1])]
    ids = keys >> np.array([[entity_bits + relation_bits], [entity_bits], [0]])
    ids[1] &= 2**relation_bits - 1
    ids[2] &= 2**entity_bits - 1
    return torch.from_numpy(ids).T


def _extend(known: list[str], names: list[str]) -> np.ndarray | None:
    """Adds the new `names` to `known`. Returns all their ids, or None if these are 0, 1, 2…"""
    ids: dict[str, int] = {}
    if known and names:  # A scan takes a tenth of the time that a dictionary of all names does.
        ids = {known[i]: i for i in compress(count(), map(set(names).__contains__, known))}
    first, new = len(known), sorted(filterfalse(ids.__contains__, names) if ids else names)
    known += new
    if first == 0 and new == names:
        return None
    ids.update(zip(new, count(first)))
    return np.fromiter(map(ids.__getitem__, names), np.int64, len(names))
