"""What the other facts between two entities say of one more, with no model."""

import torch
from torch import Tensor

from kgreason.data import FactIndex, pair_keys
from kgreason.ops import find_all, segment_sum

_MOST_RELATIONS = 128
_RIDGE = 5.0
_AT_ONCE = 2**11


class Pairs:
    """Ridge regressions of each directed relation on the others that join the same two entities.

    One inverse gives them all, as in EASE. A pair is left out of its own regression exactly, so a
    fact of the graph is judged as a missing one would be. A trained network cannot do that.

    Args:
        copies: `[k, 2]`, relations that store the same facts in opposite directions.
    """

    def __init__(self, index: FactIndex, copies: Tensor) -> None:
        self._index, size = index, index.num_relations
        self._keys, self._fact = self._key(index.triples).sort()
        _, row, count = self._keys.unique_consecutive(return_inverse=True, return_counts=True)
        rel, is_shared = self._directed(index.triples)[self._fact], count[row] > 1
        is_pair = self._keys >= 0
        alone = rel[is_pair & ~is_shared].bincount(minlength=2 * size)
        row, rel = row[is_pair & is_shared], rel[is_pair & is_shared]

        # Copies have one column. Relations that seldom meet another get the last, which stays 0.
        same = torch.arange(2 * size, device=rel.device)
        for own, other in copies.tolist():
            for one, twin in ((own, other + size), (own + size, other)):
                same = same.where(same != same[twin], same[one])
        relations, meetings = (rel % size).unique(return_counts=True)
        common = relations[meetings.argsort(descending=True, stable=True)[:_MOST_RELATIONS]]
        kept = same[torch.cat([common, common + size])].unique()
        self._column = torch.searchsorted(kept, same).where(torch.isin(same, kept), len(kept))
        self._inverse = self._column[index.inverse(torch.cat([kept, kept.new_zeros(1)]))]
        self._inverse[-1] = len(kept)

        width = len(kept) + 1
        cells = (row * width + self._column[rel]).unique()
        row, column = cells // width, cells % width
        gram = segment_sum(alone.double(), self._column, width).diag()
        for own_row, own in zip(row.split(_AT_ONCE), column.split(_AT_ONCE), strict=True):
            one, other = find_all(row, own_row)
            gram.index_put_((own[one], column[other]), gram.new_ones(()), accumulate=True)
        # Each pair is an example in both of its orders.
        gram = gram + gram[self._inverse][:, self._inverse]
        gram.diagonal().add_(_RIDGE)
        self._precision = torch.nn.functional.pad(gram[:-1, :-1].inverse(), (0, 1, 0, 1))

    def __call__(self, triples: Tensor, hide: Tensor) -> Tensor:
        """`[n]`, from about 0 to 1: how surely each of `triples` `[n, 3]` follows from the facts
        between its two entities, less those in `hide` `[n, k]`. NaN if there are none."""
        return torch.cat(list(map(self._predict, triples.split(_AT_ONCE), hide.split(_AT_ONCE))))

    def _predict(self, triples: Tensor, hide: Tensor) -> Tensor:
        found, keys = self._precision.new_full(hide.shape[:1], torch.nan), self._key(triples)
        row, place = find_all(self._keys, keys.where(keys >= 0, -2))
        fact = self._fact[place]
        if not (is_seen := (fact[:, None] != hide[row]).all(dim=1)).any():
            return found
        joined, row = row.unique_consecutive(return_inverse=True)
        column = self._column[self._directed(self._index.triples[fact])]
        # For each pair: its two examples, what is seen of it, and the relation in question.
        rows = found.new_zeros(4, len(joined), len(self._precision))
        rows[0, row, column], rows[1, row, self._inverse[column]] = 1, 1
        rows[2, row[is_seen], column[is_seen]] = 1
        asked = self._column[self._directed(triples[joined]), None]
        rows[2].scatter_(1, asked, 0)
        rows[3].scatter_(1, asked, 1)
        products = torch.einsum("anw,bnw->nab", rows @ self._precision, rows)
        # Woodbury's identity takes the two examples out of the inverse.
        rest = torch.eye(2, device=found.device) - products[:, :2, :2]
        products = products[:, 2:, 2:] + products[:, 2:, :2] @ rest.inverse() @ products[:, :2, 2:]
        sureness, seen = (-products[:, 1, 0] / products[:, 1, 1]).nan_to_num(), row[is_seen]
        return found.index_put_((joined[seen],), sureness[seen])

    def _key(self, triples: Tensor) -> Tensor:
        return pair_keys(triples.T[::2], self._index.num_entities)

    def _directed(self, triples: Tensor) -> Tensor:
        """`[n]`: the relation of `triples` `[n, 3]`, from the lower entity to the higher."""
        return triples[:, 1] + self._index.num_relations * (triples[:, 0] > triples[:, 2])
