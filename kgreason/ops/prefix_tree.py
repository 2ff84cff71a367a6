"""The bodies of many rules as one prefix tree, so that the steps they share are taken once."""

from typing import Any, NamedTuple, Self

import torch
from torch import Tensor
from torch_geometric.utils import cumsum

from kgreason.ops.ragged import group_rows, take

# In place of an entity: any, the one where the path starts, or any that is not on it yet.
FREE, SELF, OTHER = -1, -2, -3


class PrefixTree(NamedTuple):
    """Paths of relations, as arrays. A *use* is a rule's body, read for one direction of query.

    The roots are the first nodes, and each node's children follow one another.

    Attributes:
        key: `[roots]`, sorted, with repeats: the queries that each root serves.
        start: `[roots]`, the entity where its paths start, or `FREE` for the query's.
        avoid: `[roots]`, an entity that they must not reach, or `FREE`.
        distinct: `[roots]`, whether they must not reach an entity twice.
        rel: `[nodes]`, the step that leads to each node.
        first_child, first_use: `[nodes + 1]`.
        use: `[uses]`, the caller's numbers; those of a node are sorted by `end`.
        end: `[uses]`, the entity that the path has to reach, `SELF` or `FREE`.
        answer: `[uses]`, what it then proposes: an entity, `SELF`, or `FREE` for each one reached.
    """

    key: Any
    start: Any
    avoid: Any
    distinct: Any
    rel: Any
    first_child: Any
    first_use: Any
    use: Any
    end: Any
    answer: Any

    @classmethod
    def build(cls, key: Tensor, path: Tensor, distinct: Tensor, **columns: Tensor) -> Self:
        """The tree of `n` uses, whose `path` `[n, steps]` is padded with −1.

        Args:
            key, distinct: `[n]`.
            columns: `[n]`; `start`, `avoid`, `end` and `answer` are `FREE` by default, and `use`
                is the row.
        """
        rows, free = torch.arange(len(key), device=key.device), torch.full_like(key, FREE)
        start, avoid, end, answer = (
            columns.get(name, free) for name in ("start", "avoid", "end", "answer")
        )
        use = columns.get("use", rows)
        first, node = group_rows([key, start - FREE, avoid - FREE, distinct.long()])
        key, *roots = take(first, key, start, avoid, distinct)
        parents, rels, size = [key[:0]], [torch.zeros_like(key)], len(key)
        for step in path.unbind(1):
            rows = rows[step[rows] >= 0]
            parent, rel = take(rows, node, step)
            first, child = group_rows([parent, rel])
            parents.append(parent[first])
            rels.append(rel[first])
            node[rows], size = size + child, size + len(first)
        order = (node * 2**31 + end).argsort(stable=True)
        tables = (
            *(*roots, torch.cat(rels)),
            len(key) + cumsum(torch.cat(parents).bincount(minlength=size)),
            cumsum(node.bincount(minlength=size)),
            *take(order, use, end, answer),
        )
        return cls._make([key.cpu().numpy(), *(table.int().cpu().numpy() for table in tables)])

    def to(self, device: torch.device) -> Self:
        """The same tree as tensors."""
        return type(self)(*(torch.from_numpy(array).to(device, torch.long) for array in self))
