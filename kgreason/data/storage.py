"""Where a `KnowledgeGraph` keeps its attributes and its index."""

import copy
import weakref
from collections.abc import Callable
from typing import Any, Self

from torch_geometric.data.storage import GlobalStorage

_EDGES = ("edge_index", "edge_type")
# The triples that are kept apart from the edges.
APART = ("valid_triples", "test_triples", "false_triples", "test_false_triples")
_OF_THE_GRAPH = {
    *APART,
    *("relation_names", "unseen_entities", "unseen_relations", "label_table", "type_names"),
    *("known_signatures", "borrowed_splits"),
}


class IndexCache:
    """The `FactIndex` of a graph's edges, which all its copies with the same edges share.

    Attributes:
        versions: how often each tensor of the edges had been written to in place.
        index: that of these edges or, until one is asked for, that of the first of them.
        wider: those that have further facts too, for as long as they are in use.
    """

    def __init__(self) -> None:
        self.versions: list[int] | None = None
        self.index: Any = None
        self.wider = weakref.WeakSet[Any]()


class Storage(GlobalStorage):
    """It knows which attributes describe nodes or edges, which PyG guesses from their length."""

    def __setitem__(self, key: str, value: Any) -> None:
        if key in _EDGES and value is not self.get(key):
            self._index_cache = IndexCache()
        super().__setitem__(key, value)

    def __deepcopy__(self, memo: dict[int, Any] | None) -> Self:
        twin = super().__deepcopy__(memo)
        twin._index_cache = IndexCache()
        return twin

    def __getstate__(self) -> dict[str, Any]:
        return {key: x for key, x in super().__getstate__().items() if key != "_index_cache"}

    def index_cache(self) -> IndexCache:
        """It is emptied by any change to the edges."""
        versions = [0 if self[key].is_inference() else self[key]._version for key in _EDGES]
        cache = vars(self).get("_index_cache")
        if cache is None or cache.versions not in (None, versions):
            cache = self._index_cache = IndexCache()
        cache.versions = versions
        return cache

    def is_node_attr(self, key: str) -> bool:
        return key not in _OF_THE_GRAPH and (key == "entity_names" or super().is_node_attr(key))

    def is_edge_attr(self, key: str) -> bool:
        return key not in _OF_THE_GRAPH and key != "entity_names" and super().is_edge_attr(key)

    def apply(self, func: Callable[..., Any], *args: str) -> Self:
        """PyG would try `func`, such as a move to a device, on every single name."""
        for key in args or self.keys():
            if key in ("entity_names", "unseen_entities"):
                self[key] = copy.copy(self[key])
            elif key == "label_table":
                self[key] = list(map(copy.copy, self[key]))
            else:
                super().apply(func, key)
        return self
