"""A network in which no atom can support itself."""

import copy

import torch
from torch import Tensor

from kgreason.data import GroundedNetwork
from kgreason.ops import fair_share, group_rows, ragged_range, segment_sum


def unfold(network: GroundedNetwork, hops: int, budget: int) -> GroundedNetwork:
    """`network` with no circles, and otherwise the same answers after `hops` hops.

    Going down from the answers, an atom gets a copy for each set of atoms above it that a circle
    could lead back to. The copy lacks the ground rules that use one of those.

    Args:
        budget: the most ground rules that such copies may have for one query at one depth. Past
            it the shallowest are kept, and the query is marked as `truncated`.

    Returns:
        The atoms keep their numbers. `origin_index` `[atoms]` says which one each is a copy of.
    """
    result, size = copy.copy(network), network.num_nodes
    result.origin_index = torch.arange(size, device=network.truth.device)
    head, body = network.head_index, network.body_index
    derived = network.body_mask & ~network.is_fact[body]
    circular = _near_circles(body[derived], head[:, None].expand_as(body)[derived], size)
    if not circular.any():
        return result
    by_head = (2 * head + derived.any(dim=1)).argsort(stable=True)
    count = head.bincount(minlength=size)
    start, is_given = count.cumsum(0) - count, network.truth > 0

    # The copies at one depth: their numbers, their atoms, their queries and the atoms above them.
    node, atom, query = network.answer_index, network.answer_index, network.answer_query
    above, origins, levels = atom.new_empty(len(atom), 0), [result.origin_index], []
    for left in reversed(range(hops)):
        wanted, is_extra = count[atom], (above >= 0).any(dim=1)
        granted = fair_share(wanted * is_extra, query, network.num_queries, budget)
        granted = torch.where(is_extra, granted, wanted)
        cut = segment_sum(wanted - granted, query, network.num_queries) > 0
        result.truncated = result.truncated | cut
        owner, position = ragged_range(start[atom], granted)
        rule = by_head[position]
        above = torch.column_stack([above, atom.masked_fill(~circular[atom], -1)])[owner]
        barred = (body[rule, :, None] == above[:, None]).any(dim=2)
        if left == 0:
            barred |= ~is_given[body[rule]]
        usable = ~(barred & derived[rule]).any(dim=1)
        owner, rule, above = owner[usable], rule[usable], above[usable]

        row, slot = derived[rule].nonzero().unbind(1)
        atom, query, above = body[rule[row], slot], query[owner[row]], above[row]
        if left <= 1:  # Below here, only an assumed atom can recur.
            above = above.masked_fill(~is_given[above], -1)
        above = above.sort(dim=1).values
        first, number = group_rows([query, atom, *(above + 1).unbind(1)])
        levels.append((rule, node[owner], body[rule].index_put_((row, slot), size + number)))
        atom, query, above = atom[first], query[first], above[first]
        node, size = size + torch.arange(len(atom), device=atom.device), size + len(atom)
        origins.append(atom)

    rule, result.head_index, result.body_index = map(torch.cat, zip(*levels, strict=True))
    result.rule_type, result.body_mask = network.rule_type[rule], network.body_mask[rule]
    result.origin_index = torch.cat(origins)
    for key in ("atom", "is_fact", "truth"):
        result[key] = network[key][result.origin_index]
    return result


def _near_circles(source: Tensor, target: Tensor, size: int) -> Tensor:
    """`[size]`: the nodes on or between circles of the edges `source`, `target` `[edges]`."""
    while True:
        inner = (source.bincount(minlength=size) > 0) & (target.bincount(minlength=size) > 0)
        kept = inner[source] & inner[target]
        if kept.all():
            return inner
        source, target = source[kept], target[kept]
