"""The teacher's best guesses, which a student may assume."""

import torch
from torch import Tensor

from kgreason.data import FactIndex
from kgreason.models.teacher import Teacher

_MOST_REMEMBERED = 2**22


class Guesses(torch.nn.Module):
    """Remembers each goal's guesses: ranking all entities costs far more than grounding.

    Args:
        index: the facts, which are never guessed.
        top: how many answers to guess for each goal.
        floor: the least probability of a guess.
    """

    keys: Tensor
    entities: Tensor
    truths: Tensor

    def __init__(self, index: FactIndex, top: int, floor: float) -> None:
        super().__init__()
        self.index, self.top, self.floor = index, top, floor
        # Where there are more goals than slots, a goal takes the slot of an earlier one.
        slots = top and min(2 * index.num_relations * index.num_entities, _MOST_REMEMBERED // top)
        self.register_buffer("keys", index.keys.new_full((slots,), -1), persistent=False)
        self.register_buffer("entities", index.keys.new_zeros(slots, top), persistent=False)
        self.register_buffer("truths", self.entities.float(), persistent=False)

    def forward(
        self, teacher: Teacher, entity: Tensor, rel: Tensor, hide: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """An `Assume` of the goals `entity`, `rel` `[n]`, always for the same `teacher`."""
        index, key = self.index, rel * self.index.num_entities + entity
        if hide is not None and teacher.reads_facts:  # Its guesses then depend on `hide`.
            facts = index.neighbors(entity, rel, hide)
            return teacher.best_guesses(entity, rel, self.top, facts, hide, self.floor)
        usual = index.span(entity, rel, hide=hide).size == index.span(entity, rel).size
        slot = key % len(self.keys)
        guess, truth = self.entities[slot], self.truths[slot]
        if len(new := (~usual | (self.keys[slot] != key)).nonzero()[:, 0]):
            entity, rel = entity[new], rel[new]
            facts = index.neighbors(entity, rel, None if hide is None else hide[new])
            guess[new], truth[new] = teacher.best_guesses(
                entity, rel, self.top, facts, floor=self.floor
            )
            new = new[usual[new]]
            self.keys[slot[new]] = key[new]
            new = new[self.keys[slot[new]] == key[new]]
            self.entities[slot[new]], self.truths[slot[new]] = guess[new], truth[new]
        return guess, truth

    def forget(self) -> None:
        self.keys.fill_(-1)
