"""Proof trees."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from kgreason.deferred import nx
from kgreason.display import Displayed
from kgreason.logic.atom import Atom
from kgreason.logic.rule import Rule
from kgreason.logic.tally import Tally


class Consistency(NamedTuple):
    """A path's relation, entity and overall semantic consistency; None where it has none."""

    rc: float | None
    ec: float | None
    sc: float | None

    def __str__(self) -> str:
        figures = self._asdict().items()
        return ", ".join(f"{name.upper()} {x:.2f}" for name, x in figures if x is not None)


@dataclass(frozen=True)
class Proof(Displayed):
    """Why `atom` is believed, and how strongly.

    Attributes:
        kind: `fact` is in the evidence, `rule` follows from its children, `path` is joined by
            them, from the query's entity on, and `assumed` is believed by the teacher alone.
        rule: the rule whose body the `children` instantiate, in order.
        formula: what a layer that learns formulas made of that body, at this step.
        tally: how an additive model arrives at `score`, which is below 0 for evidence against.
        context: with the first proof of a score that adds up, what the answer's own facts add.
            It is part of the answer's score, but not of this proof's.
        groundings: for the path network, how many paths of this rule share `score`; the children
            are the strongest. In a context, how many facts the answer has like its child.
        attribution: the layer is not linear, so `score` only estimates this rule's part.
    """

    atom: Atom
    kind: Literal["fact", "rule", "path", "assumed"]
    score: float
    rule: Rule | None = None
    children: tuple["Proof", ...] = ()
    formula: str | None = None
    consistency: Consistency | None = None
    tally: Tally | None = None
    context: "Proof | None" = None
    groundings: int | None = None
    attribution: bool = False

    @property
    def adds_up(self) -> bool:
        """Whether `score` is a part of the answer's, in points."""
        return self.tally is not None or self.groundings is not None

    @property
    def reason(self) -> str:
        """What makes the children a proof, in words; empty for a leaf."""
        if self.kind != "path":
            return "" if self.rule is None else str(self.rule)
        figures = "" if self.consistency is None else str(self.consistency)
        return f"a path ({figures})" if figures else "a path"

    def walk(self) -> Iterator["Proof"]:
        """This step and every step below it, parents first."""
        yield self
        for child in self.children:
            yield from child.walk()

    @property
    def depth(self) -> int:
        """Rule applications on the longest branch."""
        return max((child.depth + 1 for child in self.children), default=0)

    def without_cycles(self) -> "Proof":
        """The proof in which each step whose atom recurs below it gives way to that recurrence."""
        *_, innermost = (step for step in self.walk() if step.atom == self.atom)
        return replace(innermost, children=tuple(c.without_cycles() for c in innermost.children))

    def labelled(self, labels: Mapping[str, str]) -> "Proof":
        """The proof for display: each name that has one of `labels` gives way to it."""
        return replace(
            self,
            atom=self.atom.labelled(labels),
            rule=self.rule and self.rule.labelled(labels),
            children=tuple(child.labelled(labels) for child in self.children),
            context=self.context and self.context.labelled(labels),
        )

    def to_json(self) -> dict[str, Any]:
        data: dict[str, Any] = {"atom": list(self.atom), "kind": self.kind, "score": self.score}
        if self.rule is not None:
            data["rule"] = self.rule.to_pattern()
        if self.formula is not None:
            data["formula"] = self.formula
        if self.consistency is not None:
            data["consistency"] = self.consistency._asdict()
        if self.tally is not None:
            data["tally"] = self.tally.to_json()
        if self.groundings is not None:
            data["groundings"] = self.groundings
        if self.attribution:
            data["attribution"] = True
        if self.context is not None:
            data["context"] = self.context.to_json()
        return data | {"children": [child.to_json() for child in self.children]}

    def to_networkx(self) -> "nx.DiGraph":
        """The tree, with an edge from each step to the one that it supports.

        Nodes are numbered in the order of `walk`, so 0 is the conclusion. Each has the attributes
        `atom`, `kind` and `score`, and `rule` and `formula` where they apply, as text.
        """
        tree = nx.DiGraph()

        def add(step: Proof) -> int:
            node = len(tree)
            texts = {"atom": step.atom, "rule": step.rule, "formula": step.formula}
            present = {key: str(value) for key, value in texts.items() if value is not None}
            tree.add_node(node, kind=step.kind, score=step.score, **present)
            for position, child in enumerate(step.children):
                tree.add_edge(add(child), node, position=position)
            return node

        add(self)
        return tree

    def __str__(self) -> str:
        lines = self._lines()
        if self.context is not None:
            lines.append(
                f"{self.context.score:+.3f} for facts such as {self.context.children[0].atom}"
            )
        return "\n".join(lines)

    def _lines(self) -> list[str]:
        if self.kind == "fact":
            return [f"{self.atom}  fact"]
        if self.kind == "assumed":
            return [f"{self.atom}  {self.score:.3f}  ASSUMED: only the teacher believes it"]
        lines = [f"{self.atom}  {self.score:.3f}  {'AGAINST, ' * (self.score < 0)}by {self.reason}"]
        if self.tally is not None:
            lines.append(f"│   {self.tally}")
        if self.attribution:
            lines.append("│   an attribution: these points are an estimate")
        if self.formula is not None:
            lines.append(f"│   learned: {self.formula}")
        for position, child in enumerate(self.children, start=1):
            branch, indent = (
                ("└── ", "    ") if position == len(self.children) else ("├── ", "│   ")
            )
            first, *rest = child._lines()
            lines += [branch + first, *(indent + line for line in rest)]
        return lines
