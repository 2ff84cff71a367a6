"""Finds the proofs of a path network's answers."""

from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from threading import current_thread, main_thread

import torch
from torch import Tensor

from kgreason.data import KnowledgeGraph, Queries, TypeFilter
from kgreason.logic import Proof
from kgreason.models.base import Proved
from kgreason.models.paths.network import PathNetwork
from kgreason.models.paths.proofs import ProofWriter
from kgreason.models.paths.search import Search, Trace
from kgreason.models.paths.striking import Chain, reached_by, struck_points, without_struck
from kgreason.ops.paths.shortlist import Shortlist
from kgreason.ops.ranks import position_of, require_numbers
from kgreason.ops.threads import threads_for_loops

_BEAM, _WIDE_BEAM = 32, 256


class Prover:
    """For `network` on the evidence of `graph`, less the `struck` rules.

    The `hide` of all queries is `[batch, k]`.
    """

    def __init__(
        self,
        graph: KnowledgeGraph,
        network: PathNetwork,
        search: Search,
        types: TypeFilter,
        struck: frozenset[Chain],
    ) -> None:
        self.graph, self.network, self.search = graph, network, search
        self.types, self.struck, self.index = types, struck, search.neighbors.index
        self.writer = ProofWriter(graph, search.neighbors)

    def explain(self, asked: Queries, top: int) -> list[list[Proof]]:
        """Up to `top` proofs of each `tail`. A fact of the evidence is its own proof."""
        rows = torch.arange(len(asked.head), device=asked.head.device)
        proofs = self._proofs(asked, self._traces(asked, rows, self._beam(top)), top)
        fact = self.index.lookup(*asked)
        for row in rows[fact >= 0].tolist():
            atom = self.graph.atom(*self.index.triples[fact[row]].tolist())
            proofs[row] = [Proof(atom, "fact", 1.0)]
        return proofs

    def best(
        self, queries: Queries, skip: tuple[Tensor, Tensor], top: int, proofs: int
    ) -> Proved | None:
        """`LinkPredictor.best_proved`: a query's best answers are traced before the next runs."""
        beam = self._beam(proofs)
        # With struck rules, the ranks depend on the paths.
        if self.struck or not self.network.is_fused:
            return None
        if top > self.search.answers_at_once(self.network, beam):
            return None
        best = Shortlist.reserve(top, skip, self.types.allowed[queries.rel], self.types.entity_type)
        entity, score = (torch.from_numpy(table).view(-1) for table in best[:2])
        row = torch.arange(len(entity), device="cpu") // top
        asked = queries.select(row)._replace(tail=entity)
        traces = self.search.best_traces(self.network, queries, best, beam)
        # It changes a setting of the whole process, which one query is not worth.
        # A server's threads would restore each other's change, and so make it last.
        takes_threads = len(queries.head) > 1 and current_thread() is main_thread()
        with threads_for_loops() if takes_threads else nullcontext():
            found = self._proofs(asked, traces, proofs)
        cells = (entity >= 0).nonzero()[:, 0]
        own = [found[cell] for cell in cells.tolist()]
        return Proved(row[cells], entity[cells], require_numbers(score[cells]), own)

    def less_struck(self, queries: Queries, scores: Tensor) -> Tensor:
        """The `scores` `[batch, entities]` of `queries`, less the points of struck rules."""
        row, entity = reached_by(self.struck, self.index, queries)
        asked, rows = (
            queries.select(row)._replace(tail=entity),
            torch.arange(len(row), device=row.device),
        )
        for trace in self._traces(asked, rows, _WIDE_BEAM):
            cells, points = (row[trace.rows], trace.asked.tail), struck_points(self.struck, trace)
            if scores.is_sparse:
                scores.values()[position_of(scores, *cells)] -= points.to(scores.values())
            else:
                scores[cells] -= points.to(scores)
        return scores

    def _beam(self, proofs: int) -> int:
        return _WIDE_BEAM if self.struck or 4 * proofs > _BEAM else _BEAM

    def _proofs(self, asked: Queries, traces: Iterable[Trace], top: int) -> list[list[Proof]]:
        """Up to `top` for each of `asked`, from its `traces` by the usual beam."""
        proofs: list[list[Proof]] = [[] for _ in range(len(asked.head))]

        def write(traces: Iterable[Trace]) -> None:
            for trace in traces:
                found = self.writer(without_struck(self.struck, trace), top)
                for row, own in zip(trace.rows.tolist(), found, strict=True):
                    proofs[row] = own

        write(traces)
        # Large paths against a weak answer may have crowded out those that speak for it.
        weak = [row for row, own in enumerate(proofs) if own and own[0].score <= 0]
        if weak and self._beam(top) < _WIDE_BEAM:
            write(self._traces(asked, asked.head.new_tensor(weak), _WIDE_BEAM))
        return proofs

    def _traces(self, asked: Queries, rows: Tensor, beam: int) -> Iterator[Trace]:
        """The paths to the tails of the `rows` `[n]` of `asked`, where they are new answers."""
        own = asked.select(rows)
        is_new = (self.index.lookup(*own) < 0) & self.types.allows(own.rel, own.tail)
        return self.search.traces(self.network, asked, rows[is_new], beam)
