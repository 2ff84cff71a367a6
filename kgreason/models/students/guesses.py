"""The teacher's best guesses, which a student may assume."""

import torch
from torch import Tensor

from kgreason.data import FactIndex
from kgreason.models.teacher import Teacher
from kgreason.ops import find

_MOST_REMEMBERED = 2**22


class Guesses(torch.nn.Module):
    """Remembers each goal's guesses: ranking all entities costs far more than grounding.

    Args:
        top: how many answers to guess for each goal.
        floor: the least probability of a guess.
    """

    keys: Tensor
    entities: Tensor
    truths: Tensor

    def __init__(self, top: int, floor: float, device: torch.device) -> None:
        super().__init__()
        self.top, self.floor = top, floor
        nothing = torch.empty(0, dtype=torch.long, device=device)
        self.register_buffer("keys", nothing, persistent=False)
        self.register_buffer("entities", nothing.view(0, top), persistent=False)
        self.register_buffer("truths", nothing.view(0, top).float(), persistent=False)
        self.register_load_state_dict_post_hook(Guesses._forget)  # The teacher may have changed.

    def forward(
        self, teacher: Teacher, index: FactIndex, entity: Tensor, rel: Tensor, hide: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """An `Assume` of the goals `entity`, `rel` `[n]`, for one teacher and one index."""
        if self.entities.numel() > _MOST_REMEMBERED:
            self._forget()
        key = rel * index.num_entities + entity
        usual = index.span(entity, rel, hide=hide).size == index.span(entity, rel).size
        position = find(self.keys, key)
        known = usual & (position >= 0)
        guess = key.new_empty(len(key), self.top)
        truth = self.truths.new_empty(len(key), self.top)
        guess[known], truth[known] = self.entities[position[known]], self.truths[position[known]]
        if not known.all():
            entity, rel, hide = entity[~known], rel[~known], None if hide is None else hide[~known]
            facts = index.neighbors(entity, rel, hide)
            guess[~known], truth[~known] = teacher.best_guesses(entity, rel, self.top, facts)
            new = usual & ~known
            self.keys, order = torch.cat([self.keys, key[new]]).sort()
            self.entities = torch.cat([self.entities, guess[new]])[order]
            self.truths = torch.cat([self.truths, truth[new]])[order]
        return guess, truth * (truth >= self.floor)

    def _forget(self, *_: object) -> None:
        self.keys, self.entities, self.truths = self.keys[:0], self.entities[:0], self.truths[:0]
