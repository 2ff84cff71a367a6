"""Turns queries into the grounded Markov network of their proofs."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from kgreason import memory
from kgreason.data import FactIndex, GroundedNetwork, KnowledgeGraph, TypeFilter
from kgreason.grounding.search import Answers, Assume, Goals, GroundRules, Search, TooManyRows
from kgreason.grounding.trie import PlanTrie
from kgreason.logic import Rule
from kgreason.ops import group_rows, take
from kgreason.ops.grounding import compact, ground_chains

# For the joins, and for the layer that then runs over the network.
BYTES_OF_A_ROW = 1024
_QUERIES_OF_A_THREAD = 512


class Grounder(torch.nn.Module):
    """Grounds function-free Horn rules backwards from queries, once for all their answers.

    A query's network does not depend on the rest of its batch. Facts are never proved again.

    Args:
        rules: `rule_type` indexes these. One that has an `obstacle` on this graph never fires.
        depth: how deep proofs nest.
        budget: the most rows that one query may have in one join. Past it, the largest fan-outs
            are sampled, by `seed`, and the query is marked as `truncated`.
    """

    def __init__(
        self,
        graph: KnowledgeGraph,
        rules: Sequence[Rule],
        *,
        depth: int = 1,
        budget: int = 100_000,
        seed: int = 0,
    ) -> None:
        super().__init__()
        self.index = FactIndex.from_graph(graph)
        self.trie = PlanTrie(rules, graph)
        self.types = TypeFilter(graph)
        self.depth = depth
        self.budget = budget
        self.seed = seed

    def forward(
        self,
        head: Tensor,
        rel: Tensor,
        hide: Tensor | None = None,
        *,
        assume: Assume | None = None,
        merge: bool = False,
    ) -> GroundedNetwork:
        """One network for the queries `head`, `rel` `[batch]`.

        Args:
            hide: `[batch]` or `[batch, k]`, facts that a query must not use at any depth.
            assume: proposes body atoms that are neither facts nor proved.
            merge: of the groundings of a rule that prove an atom from facts alone, keep one.
        """
        networks = self._by_loops(head, rel, hide, assume, merge, memory.at_once(BYTES_OF_A_ROW), 1)
        if networks and networks[0].num_queries == len(head):
            return networks[0]
        return self.by_joins(head, rel, hide, assume, merge)

    def in_chunks(
        self,
        head: Tensor,
        rel: Tensor,
        hide: Tensor | None = None,
        *,
        assume: Assume | None = None,
        merge: bool = False,
        max_rows: int | None = None,
    ) -> Iterator[tuple[slice, GroundedNetwork]]:
        """As a call, but for consecutive slices of the batch whose joins fit in `max_rows`.

        That follows the memory budget by default.
        """
        start, size = 0, len(head)
        max_rows = max_rows or memory.at_once(BYTES_OF_A_ROW, device=head.device)

        def part(end: int) -> tuple[Tensor, Tensor, Tensor | None]:
            return head[start:end], rel[start:end], None if hide is None else hide[start:end]

        while True:
            threads = max(
                1, min(torch.get_num_threads(), (len(head) - start) // _QUERIES_OF_A_THREAD)
            )
            if not (networks := self._by_loops(*part(len(head)), assume, merge, max_rows, threads)):
                try:
                    networks = [self.by_joins(*part(start + size), assume, merge, max_rows)]
                except TooManyRows as excess:
                    size = max(1, min(size, len(head) - start) // excess.parts)
                    continue
                if 4 * networks[0].num_ground_rules < max_rows:  # Recover after a hub.
                    size += 1 + size // 4
            for network in networks:
                yield slice(start, start := start + network.num_queries), network
            if start == len(head):
                return

    def by_joins(
        self,
        head: Tensor,
        rel: Tensor,
        hide: Tensor | None = None,
        assume: Assume | None = None,
        merge: bool = False,
        max_rows: int | None = None,
    ) -> GroundedNetwork:
        """As a call, with no compiled code. Past `max_rows`, it raises `TooManyRows`."""
        search = self._search(head, rel, hide, assume, merge, max_rows)
        return self._assemble(search, search.solve(search.queries, self.depth))

    def _by_loops(
        self,
        head: Tensor,
        rel: Tensor,
        hide: Tensor | None,
        assume: Assume | None,
        merge: bool,
        max_rows: int,
        threads: int,
    ) -> list[GroundedNetwork]:
        """Up to one network for each thread, of as many of the first queries as loops can do."""
        trie, types = self.trie, self.types
        if not head.is_cpu or assume is not None or self.depth > 1 or trie.chains is None:
            return []
        parts, networks = self.index.query_rows(head, rel, hide).tensor_split(threads), []
        tables = trie.rule, trie.step_of_atom, types.allowed, types.entity_type
        graph = self.index.adjacency
        matched = ground_chains(graph, trie.chains, tables, parts, self.budget, max_rows)
        for queries, (done, found) in zip(parts, matched, strict=True):
            if done:
                own = queries[:done, :2].T.contiguous()
                search = self._search(own[0], own[1], None, None, merge, None)
                networks.append(self._assemble(search, search.adopt(search.queries, found)))
            if done < len(queries):
                break
        return networks

    def _search(
        self,
        head: Tensor,
        rel: Tensor,
        hide: Tensor | None,
        assume: Assume | None,
        merge: bool,
        max_rows: int | None,
    ) -> Search:
        queries = Goals(torch.arange(len(head), device=head.device), head, rel)
        limits = self.budget, max_rows, self.seed, merge
        return Search(self.index, self.trie, self.types, queries, hide, assume, *limits)

    def _assemble(self, search: Search, answers: Answers) -> GroundedNetwork:
        num_facts = self.index.num_facts
        (rule, head, body), atoms, truth = search.ground_rules[0], search.atoms[0], search.truths[0]
        answer = answers.ref
        if len(search.atoms) > 1:  # Several goals may have met the same atom and ground rule.
            rule, head, body = map(torch.cat, zip(*search.ground_rules, strict=True))
            atoms, truth = torch.cat(search.atoms), torch.cat(search.truths)
            first, group = group_rows(atoms.unbind(1))
            atoms = atoms[first]
            truth = truth.new_zeros(len(first)).scatter_reduce_(0, group, truth, "amax")

            def renumber(ref: Tensor) -> Tensor:
                renumbered, is_new = ref.clone(), ref >= num_facts
                renumbered[is_new] = group[ref[is_new] - num_facts] + num_facts
                return renumbered

            answer, head, body = renumber(answer), renumber(head), renumber(body)
            rule, head, body = self._relevant(GroundRules(rule, head, body), answer, len(atoms))

        body_mask = body >= 0
        refs, (answer, head, body) = compact(num_facts + len(atoms), answer, head, body)
        is_fact = refs < num_facts
        derived = refs[~is_fact] - num_facts
        return GroundedNetwork(
            atom=torch.cat(
                [*take(refs[is_fact], self.index.triples), *take(derived, atoms[:, 1:])]
            ),
            is_fact=is_fact,
            truth=torch.cat([truth.new_ones(len(refs) - len(derived)), truth[derived]]),
            rule_type=rule,
            head_index=head,
            body_index=body,
            body_mask=body_mask,
            query_head=search.queries.entity,
            query_rel=search.queries.rel,
            truncated=search.truncated,
            answer_index=answer,
            answer_query=answers.goal,
            answer_entity=answers.entity,
        )

    def _relevant(self, found: GroundRules, answer: Tensor, num_atoms: int) -> GroundRules:
        """Once each, the ground rules within `depth` steps of the refs `answer` `[answers]`."""
        # Shifted by one, so that column 0 stands for every fact and for the padding.
        head, body = found.head - self.index.num_facts + 1, found.body - self.index.num_facts + 1
        needed = answer.new_zeros(num_atoms + 1, dtype=torch.bool)
        needed[answer - self.index.num_facts + 1] = True
        for _ in range(self.depth - 1):
            needed[body[needed[head]].clamp(min=0)] = True
        kept = needed[head] & (body != head[:, None]).all(dim=1)  # No atom supports itself.
        found = GroundRules(*(column[kept] for column in found))
        distinct, _ = group_rows([found.head, found.rule, *(found.body + 1).unbind(1)])
        return GroundRules(*(column[distinct] for column in found))
