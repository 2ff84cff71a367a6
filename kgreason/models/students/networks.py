"""The grounded networks that a student reasons over."""

from collections.abc import Iterator, Sequence
from functools import partial

import torch
from torch import Tensor

from kgreason import memory
from kgreason.data import GroundedNetwork, KnowledgeGraph
from kgreason.errors import InputError
from kgreason.grounding import BYTES_OF_A_ROW, Grounder
from kgreason.logic import Rule
from kgreason.models.students.guesses import Guesses
from kgreason.models.students.options import StudentOptions
from kgreason.models.students.unfolding import unfold
from kgreason.models.teacher import Teacher
from kgreason.nn import ContextualConv, GatedConv, RuleConv

# An atom has to be proved, used, and used again for itself.
_HOPS_OF_A_CIRCLE = 3


class Networks(torch.nn.Module):
    """Grounds `rules` as `layer` needs them, with a teacher's guesses and with no harmful circle.

    The queries `head` and `rel` are `[batch]`, and `hide` is as in `LinkPredictor.predict`. The
    `teacher` may be None if nothing is assumed.
    """

    def __init__(
        self, graph: KnowledgeGraph, rules: Sequence[Rule], layer: RuleConv, options: StudentOptions
    ) -> None:
        super().__init__()
        self.hops, self.budget = options.hops, options.budget
        self.grounder = Grounder(
            graph, rules, depth=self.hops, budget=self.budget, seed=options.seed
        )
        top = min(options.assume, graph.num_entities)
        self.guesses = Guesses(self.grounder.index, top, options.assume_above)
        self._keeps_all = layer.tells_groundings_apart
        # Under these layers a head is never truer than its body, so a circle cannot win.
        is_gated = type(layer) in (GatedConv, ContextualConv) and not self._keeps_all
        self._unfolds = self.hops >= _HOPS_OF_A_CIRCLE and not is_gated

    def whole(
        self, teacher: Teacher | None, head: Tensor, rel: Tensor, hide: Tensor | None
    ) -> GroundedNetwork:
        """One network, with every grounding."""
        assume = partial(self._assume, teacher) if self.guesses.top else None
        return self._completed(self.grounder(head, rel, hide, assume=assume), teacher, hide)

    def in_chunks(
        self,
        teacher: Teacher | None,
        head: Tensor,
        rel: Tensor,
        hide: Tensor | None,
        *,
        every_proof: bool,
    ) -> Iterator[tuple[slice, GroundedNetwork]]:
        """The rows and the network of each part of the batch that fits the memory budget."""
        assume = partial(self._assume, teacher) if self.guesses.top else None
        if assume and teacher and hide is not None and len(head) > 1 and teacher.reads_facts:
            # The queries of a batch would share guesses, which here depend on what each hides.
            for one in (slice(row, row + 1) for row in range(len(head))):
                query = head[one], rel[one], hide[one]
                yield one, next(self.in_chunks(teacher, *query, every_proof=every_proof))[1]
            return
        size = BYTES_OF_A_ROW * (2 if self._keeps_all else 1)
        for rows, network in self.grounder.in_chunks(
            head,
            rel,
            hide,
            assume=assume,
            merge=not (every_proof or self._keeps_all),
            max_rows=memory.at_once(size, device=head.device),
        ):
            yield rows, self._completed(network, teacher, None if hide is None else hide[rows])

    def _assume(
        self, teacher: Teacher | None, entity: Tensor, rel: Tensor, hide: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        return self.guesses(needed(teacher), entity, rel, hide)

    def _completed(
        self, network: GroundedNetwork, teacher: Teacher | None, hide: Tensor | None
    ) -> GroundedNetwork:
        if hide is not None and teacher is not None and teacher.reads_facts:
            network.query_hide = torch.column_stack([hide])
        return unfold(network, self.hops, self.budget) if self._unfolds else network


def needed(teacher: Teacher | None) -> Teacher:
    """`teacher`, which a student may have been saved without."""
    if teacher is None:
        raise InputError("this student needs its teacher; in Python, pass it as `teacher`")
    return teacher
