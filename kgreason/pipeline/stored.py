"""The facts and the decisions that a saved folder holds, and what a save may replace."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from heapq import merge
from typing import Any, Self

import torch

from kgreason.data import EditedGraph, KnowledgeGraph
from kgreason.discovery.calibration import Calibration
from kgreason.discovery.schema import Schema
from kgreason.errors import InputError
from kgreason.io.atomic import FORCE_HINT
from kgreason.io.text import StrPath
from kgreason.logic import Rule
from kgreason.models import LinkPredictor
from kgreason.pipeline import folder, serial
from kgreason.pipeline.changes import Change, latest
from kgreason.pipeline.manifest import has_manifest

# So many of its facts tell whether a folder is of the same graph.
_SAMPLE = 10_000


@dataclass(frozen=True)
class StoredFacts:
    """All that a folder holds beside the model. It may be the only copy, so it outlives a new fit.

    Attributes:
        graph: as it was split for training.
        grown: that graph with its edits, if it was changed after the training.
        source, false_source: what the graph was first read from, and its false facts.
        changes: all that happened to its facts since then, in order.
        struck: rules that no model may use.
        corrections: the user's, to the learned schema.
        recipe: the "settings" and the "rules" that `fit` was given, as JSON.
    """

    graph: KnowledgeGraph
    grown: EditedGraph | None = None
    source: str | None = None
    false_source: str | None = None
    changes: tuple[Change, ...] = ()
    struck: tuple[Rule, ...] = ()
    corrections: Schema | None = None
    recipe: dict[str, Any] = field(default_factory=dict)

    def dump(self, *, graph: bool = True) -> dict[str, bytes]:
        """The parts of a folder. Without `graph`, they are only as large as the changes."""
        parts = serial.dump_graph(self.graph) if graph else {}
        if self.grown is not None:
            parts["edits.json"] = serial.as_json(self.grown.to_json())
        decisions = {
            "changes": [change.to_json() for change in self.changes],
            "struck": [rule.to_json() for rule in self.struck],
            "corrections": self.corrections and self.corrections.model_dump(mode="json"),
        }
        origin = {"source": self.source, "false_source": self.false_source, "recipe": self.recipe}
        parts["decisions.json"], parts["origin.json"] = map(serial.as_json, (decisions, origin))
        return parts

    @classmethod
    def restore(cls, parts: serial.Parts, device: torch.device | str = "cpu") -> Self:
        graph, edits = serial.restore_graph(parts).to(device), parts.get("edits.json")
        decisions = json.loads(parts["decisions.json"])
        return cls(
            graph,
            None if edits is None else EditedGraph.from_json(graph, json.loads(edits)),
            changes=tuple(map(Change.from_json, decisions["changes"])),
            struck=tuple(map(Rule.from_json, decisions["struck"])),
            corrections=decisions["corrections"] and Schema.checked(decisions["corrections"]),
            **json.loads(parts["origin.json"]),
        )

    @classmethod
    def read(cls, path: StrPath) -> Self:
        """It needs no model, so the facts outlive damaged weights."""
        parts, _ = folder.read(path, model=False)
        with serial.naming(path):
            return cls.restore(parts)

    @cached_property
    def edited(self) -> EditedGraph:
        return self.grown or EditedGraph.of(self.graph)

    @property
    def evidence(self) -> KnowledgeGraph:
        return self.edited.graph

    def calibration_of(self, model: LinkPredictor, **options: Any) -> Calibration | None:
        """What the validation facts, the false facts and the reviews say about a trained model."""
        last = latest(self.changes)
        _, ids = self.graph.encode(fact for fact in last if last[fact].action == "accepted")
        return Calibration.fit(
            model, self.graph, accepted=ids[self.graph.can_score(ids)], **options
        )

    def record_with(self, changes: Sequence[Change]) -> tuple[Change, ...]:
        """All changes, once these have been made to the evidence."""
        # A fact that turns from true to false is first removed, to record that it was there.
        false = {change.fact: change for change in changes if change.truth is False}
        were_true = [fact for fact, is_true in self.edited.truths(false).items() if is_true]
        changes = [*(replace(false[fact], action="removed") for fact in were_true), *changes]
        return *self.changes, *sorted(changes, key=lambda change: change.fact)

    def is_about(self, graph: KnowledgeGraph) -> bool:
        """Whether `graph` has at least half of these facts."""
        own = self.evidence
        sample = own.named(own.triples[:: own.num_edges // _SAMPLE + 1])
        return 2 * sum(EditedGraph.of(graph).truths(sample).values()) >= len(sample)

    def replacing(self, path: StrPath, *, force: bool) -> Self:
        """What to save in `path`: this, with those of the records there that are still true.

        A save replaces only a reasoner of the same graph, and undoes no decision. With `force`, it
        replaces any, and keeps none of its records.
        """
        if force or not has_manifest(path):
            return self
        try:
            old = self.read(path)
        except InputError as error:
            raise InputError(f"{error}; it will not be overwritten: {FORCE_HINT}") from None
        own = set(self.changes)
        theirs = [change for change in old.changes if change not in own]
        truths = self.edited.truths({change.fact for change in theirs})
        undone = [
            change
            for fact, change in latest(old.changes).items()
            if change not in own and truths.get(fact) != change.truth
        ]
        lost: dict[str, Collection[Any]] = {
            "confirmed facts that this graph lacks": [
                x.fact for x in undone if x.action == "confirmed"
            ],
            "added facts that this graph lacks": [x.fact for x in undone if x.truth],
            "removed or false facts that would be forgotten": [x.fact for x in undone],
            "struck rules that would come back": set(map(str, {*old.struck} - {*self.struck})),
        }
        advice = f"give {path} as the graph to keep all that it has, or {FORCE_HINT}"
        for what, listed in lost.items():
            if listed:
                raise InputError(
                    f"{path} has {len(listed)} {what}, such as {min(listed)}; {advice}"
                )
        if not old.is_about(self.evidence):
            raise InputError(
                f"{path} holds the reasoner of another graph, most of whose facts this one "
                f"lacks; {FORCE_HINT}"
            )
        if old.corrections not in (None, self.corrections):
            raise InputError(f"{path} has corrections to its schema that this lacks; {advice}")
        recorded = latest(self.changes)
        kept = (change for change in theirs if change.fact not in recorded)
        return replace(self, changes=tuple(merge(kept, self.changes, key=lambda x: x.time or "")))
