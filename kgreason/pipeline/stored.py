"""The facts that a saved folder holds, and what a save may replace."""

import json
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
        added: the facts that were ever given to `add`. The folder may be their only copy, so the
            list outlives a new fit.
    """

    graph: KnowledgeGraph
    grown: KnowledgeGraph | None = None
    added: frozenset[NamedTriple] = field(default_factory=frozenset)

    def dump(self) -> dict[str, bytes]:
        parts = serial.dump_graph("graph", self.graph)
        if self.grown is not None:
            parts |= serial.dump_graph("evidence", self.grown)
        if self.added:
            parts["added.json"] = serial.as_json(sorted(self.added))
        return parts

    @classmethod
    def restore(cls, parts: serial.Parts, device: torch.device | str = "cpu") -> Self:
        has_grown = "evidence.json" in parts
        return cls(
            serial.restore_graph("graph", parts).to(device),
            serial.restore_graph("evidence", parts).to(device) if has_grown else None,
            frozenset(map(tuple, json.loads(parts.get("added.json", "[]")))),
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
        ours = ours.replace(all_facts(ours))
        _, added = ours.encode(old.added)
        lost = old.added.difference(ours.named(added[ours.contains(added)]))
        if lost and not force:
            raise InputError(
                f"{path} has {len(lost)} added facts that this graph lacks, such as {min(lost)}; "
                f"give {path} as the graph to fit all its facts, or {FORCE_HINT}"
            )
        sample = theirs.named(theirs.triples[:: theirs.num_edges // _SAMPLE + 1])
        if 2 * ours.contains(ours.encode(sample)[1]).sum() < len(sample) and not force:
            raise InputError(
                f"{path} holds the reasoner of another graph, most of whose facts this one lacks; "
                + FORCE_HINT
            )
        return replace(self, added=self.added | (old.added - lost))


def all_facts(graph: KnowledgeGraph) -> torch.Tensor:
    """`[n, 3]`: the evidence and the held-out facts."""
    return torch.cat([graph.triples, graph.valid_triples, graph.test_triples])
