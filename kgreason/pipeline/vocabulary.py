"""From what a user types to ids, and from names to what a user sees."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property

from kgreason.data import EditedGraph, KnowledgeGraph, NamedTriple
from kgreason.errors import InputError, unknown_name
from kgreason.io import NamedQuery, clean_name
from kgreason.logic import Rule


class Vocabulary:
    """The names of a graph. A label serves for its name wherever it stands for one alone."""

    def __init__(self, edited: EditedGraph) -> None:
        self.edited = edited

    @property
    def graph(self) -> KnowledgeGraph:
        return self.edited.graph

    @cached_property
    def labels(self) -> dict[str, str]:
        """What to show for each name that has a label. Namesakes also show their names."""
        labels, shown = self.graph.labels, {}
        for names in self._ids.values() if labels else ():
            uses = Counter(map(labels.get, names, names))
            for name, label in labels.items():
                if name in names:
                    is_clear = uses[label] == 1 and (label == name or label not in names)
                    shown[name] = label if is_clear else f"{label} ({name})"
        return shown

    def id_of(self, kind: str, text: str) -> int | None:
        """The id of an "entity" or a "relation"; None if no fact of the evidence has it."""
        ids, graph = self._ids[kind], self.graph
        for name in (text, clean := clean_name(str(text))):
            if name in ids:
                return ids[name]
        if clean in (graph.unseen_entities if kind == "entity" else graph.unseen_relations):
            return None
        if (owner := self._labelled(kind, clean)) is not None:
            return ids[owner]
        raise unknown_name(kind, clean, (self.labels.get(name, name) for name in ids))

    def by_name(self, facts: Iterable[NamedTriple]) -> list[NamedTriple]:
        """`facts`, with names in place of labels. What is neither stays as it is."""
        edited = self.edited
        if not edited.has_labels:
            return list(facts)

        def name(kind: str, text: str) -> str:
            # Only what may be a label is worth the tables of all names and labels.
            is_name = edited.has_name(kind, text)
            may_be_label = not is_name and (text.endswith(")") or edited.resembles(text))
            return (may_be_label and self._labelled(kind, text)) or text

        return [(name("entity", h), name("relation", r), name("entity", t)) for h, r, t in facts]

    def relation_id(self, text: str) -> int:
        if (found := self.id_of("relation", text)) is None:
            raise InputError(f"only held-out or false facts have the relation {text!r}")
        return found

    def check_rule(self, rule: Rule) -> None:
        """Raises `InputError` if `rule` has a name that the graph lacks."""
        relations = [("relation", atom.relation) for atom in (rule.head, *rule.body)]
        for kind, name in (*relations, *(("entity", name) for name in rule.constants)):
            if name not in self._ids[kind]:
                raise InputError(f"{rule} has an {unknown_name(kind, name, self._ids[kind])}")

    def encode(self, query: NamedQuery) -> tuple[int, int, int, int] | None:
        """A row of `Queries`; None for a name that only held-out facts have."""
        head, relation, tail = query
        if head is None and tail is None:
            raise InputError("a query needs a head or a tail")
        rel = self.id_of("relation", relation)
        source, target = (-1 if x is None else self.id_of("entity", x) for x in (head, tail))
        if rel is None or source is None or target is None:
            return None
        if head is None:
            return target, rel + self.graph.num_relations, -1, -1
        return source, rel, target, -1

    def _labelled(self, kind: str, label: str) -> str | None:
        """The one name that has `label`, if any does."""
        names = self._by_label[kind].get(label, [])
        if len(names) > 1:
            shown = sorted(self.labels[name] for name in names)
            raise InputError(f"{label!r} could be {' or '.join(map(repr, shown[:5]))}")
        return names[0] if names else None

    @cached_property
    def _ids(self) -> dict[str, dict[str, int]]:
        return {"entity": self.graph.entity_ids(), "relation": self.graph.relation_ids()}

    @cached_property
    def _by_label(self) -> dict[str, dict[str, list[str]]]:
        found: dict[str, dict[str, list[str]]] = {kind: {} for kind in self._ids}
        for kind, ids in self._ids.items():
            for name in self.labels.keys() & ids.keys():
                for label in {self.labels[name], self.graph.labels[name]}:
                    found[kind].setdefault(label, []).append(name)
        return found
