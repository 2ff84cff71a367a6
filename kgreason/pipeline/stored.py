"""The facts that a saved folder holds, and what a save may replace."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import torch

from kgreason.data import KnowledgeGraph, NamedTriple
from kgreason.errors import InputError
from kgreason.io.atomic import FORCE_HINT
from kgreason.io.text import StrPath
from kgreason.pipeline import folder, serial

# So many of its facts tell whether a folder is of the same graph.
_SAMPLE = 10_000


@dataclass(frozen=True)
class StoredFacts:
    """All that a folder holds beside the model. A new part is a field, and a line in both methods.

    Attributes:
        graph: as it was split for training.
        grown: the evidence, if it was changed after the training.
        added: the facts that were ever given to `add`, and whether each was given as true. The
            folder may be their only copy, so this record outlives a new fit.
    """

    graph: KnowledgeGraph
    grown: KnowledgeGraph | None = None
    added: Mapping[NamedTriple, bool] = field(default_factory=dict)

    def dump(self) -> dict[str, bytes]:
        parts = serial.dump_graph("graph", self.graph)
        if self.grown is not None:
            parts |= serial.dump_graph("evidence", self.grown)
        if self.added:
            parts["added.json"] = serial.as_json(sorted(self.added.items()))
        return parts

    @classmethod
    def restore(cls, parts: serial.Parts, device: torch.device | str = "cpu") -> Self:
        has_grown = "evidence.json" in parts
        return cls(
            serial.restore_graph("graph", parts).to(device),
            serial.restore_graph("evidence", parts).to(device) if has_grown else None,
            {tuple(fact): truth for fact, truth in json.loads(parts.get("added.json", "[]"))},
        )

    @classmethod
    def read(cls, path: StrPath) -> Self:
        """It needs no model, so the facts outlive damaged weights."""
        parts, _ = folder.read(path, model=False)
        with serial.naming(path):
            return cls.restore(parts)

    @property
    def evidence(self) -> KnowledgeGraph:
        return self.graph.with_borrowed_facts() if self.grown is None else self.grown

    def replacing(self, path: StrPath, *, force: bool) -> Self:
        """What to save in `path`: these facts, with the record of the additions that are there.

        Without `force`, a save replaces only a reasoner of the same graph, and loses no added fact.
        """
        if not folder.has_manifest(path):
            return self
        try:
            old = self.read(path)
        except InputError as error:
            if force:
                return self
            raise InputError(f"{error}; it will not be overwritten: {FORCE_HINT}") from None
        ours, theirs = self.evidence, old.evidence
        has = {
            True: among(old.added, ours, all_facts(ours)),
            False: among(old.added, ours, ours.false_triples),
        }
        kept = {fact: truth for fact, truth in old.added.items() if fact in has[truth]}
        lost = old.added.keys() - kept.keys() - self.added.keys()
        if lost and not force:
            raise InputError(
                f"{path} has {len(lost)} added facts that this graph lacks, such as {min(lost)}; "
                f"give {path} as the graph to fit all its facts, or {FORCE_HINT}"
            )
        sample = theirs.named(theirs.triples[:: theirs.num_edges // _SAMPLE + 1])
        if 2 * len(among(sample, ours, all_facts(ours))) < len(sample) and not force:
            raise InputError(
                f"{path} holds the reasoner of another graph, most of whose facts this one lacks; "
                + FORCE_HINT
            )
        return replace(self, added=kept | dict(self.added))


def all_facts(graph: KnowledgeGraph) -> torch.Tensor:
    """`[n, 3]`: the evidence and the held-out facts."""
    return torch.cat([graph.triples, graph.valid_triples, graph.test_triples])


def among(
    facts: Collection[NamedTriple], graph: KnowledgeGraph, triples: torch.Tensor
) -> set[NamedTriple]:
    """Those of `facts` that are among the `triples` `[n, 3]` of `graph`."""
    wider, ids = graph.encode(facts)
    return set(wider.named(ids[wider.replace(triples).contains(ids)]))
