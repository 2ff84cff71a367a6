"""A network in which every entity has a proof, so that only a layer's gates can rank them."""

import torch
from torch import Tensor

from kgreason.data import FactIndex, GroundedNetwork


def everything_proved(
    index: FactIndex, head: Tensor, rel: Tensor, rule: int, atoms: int, width: int
) -> GroundedNetwork:
    """Every entity answers `head`, `rel` `[1]`, by the same `rule` from the same made-up fact.

    Args:
        atoms, width: the length of that rule's body, and of the longest body.
    """
    entity = torch.arange(index.num_entities, device=head.device)
    answers = index.as_stored(head.expand_as(entity), rel.expand_as(entity), entity)
    is_fact = torch.arange(len(entity) + 1, device=head.device) == 0
    body_mask = (torch.arange(width, device=head.device) < atoms).expand(len(entity), -1)
    return GroundedNetwork(
        atom=torch.cat([index.as_stored(head, rel, head), answers]),
        is_fact=is_fact,
        truth=is_fact.float(),
        rule_type=torch.full_like(entity, rule),
        head_index=entity + 1,
        body_index=torch.zeros_like(body_mask, dtype=torch.long),
        body_mask=body_mask,
        query_head=head,
        query_rel=rel,
        truncated=head < 0,
        answer_index=entity + 1,
        answer_query=entity * 0,
        answer_entity=entity,
    )
