"""A rule bank, arranged for look-ups from a query."""

from typing import NamedTuple, Self

import torch

from kgreason.data import FREE, SELF, Ints, RuleBank, reversed_chains


class Plan(NamedTuple):
    """A *use* is a rule on one of its sides: `2 * rule + side`. `D` is twice the relations.

    The chains are a trie whose roots, the nodes below `D`, are the queries' relations.

    Attributes:
        node_key: `[nodes − D]`, sorted: each other node's `parent * D + relation`.
        first_child: `[nodes + 1]`.
        node_use: `[nodes]`, the use whose body ends there, or −1.
        naming_key: `[f]`, sorted, for uses that name the answer:
            `(query relation * D + body relation) * (entities + 1) + end + 1`.
        named_key: `[b]`, sorted, for uses that name the query's entity:
            `query relation * entities + entity`.
        named_end, named_rel: `[b]`; the answers are what that relation reaches from that entity.
    """

    node_key: Ints
    first_child: Ints
    node_use: Ints
    naming_key: Ints
    naming_use: Ints
    naming_answer: Ints
    named_key: Ints
    named_use: Ints
    named_end: Ints
    named_rel: Ints

    @classmethod
    def from_bank(cls, bank: RuleBank, num_entities: int, num_relations: int) -> Self:
        directed = 2 * num_relations
        rule, side = bank.sides.nonzero().unbind(1)
        use, (head, body, answer, end, *_) = 2 * rule + side, bank.select(rule)
        asked = (head + side * num_relations) % directed

        chain = answer == FREE
        path, node = body[chain], asked[chain]
        path = torch.where(side[chain, None] == 1, reversed_chains(path, num_relations), path)
        node_key = node[:0]
        for rel in path.unbind(1):
            keys, child = (node * directed + rel)[rel >= 0].unique(return_inverse=True)
            node[rel >= 0] = directed + len(node_key) + child
            node_key = torch.cat([node_key, keys])
        nodes = torch.arange(directed + len(node_key) + 1, device=node.device)
        first_child = directed + torch.searchsorted(node_key, nodes * directed)
        node_use = torch.full_like(nodes[1:], -1).scatter_(0, node, use[chain])

        naming = ((answer == SELF) | (~chain & (side == 0))).nonzero()[:, 0]
        key = (asked * directed + body[:, 0]) * (num_entities + 1) + end + 1
        naming = naming[key[naming].argsort(stable=True)]
        named = ((end >= 0) & (side == 1)).nonzero()[:, 0]
        named_key = asked * num_entities + answer
        named = named[named_key[named].argsort(stable=True)]
        to_answers = (body[:, 0] + num_relations) % directed
        columns = (
            *(node_key, first_child.int(), node_use.int()),
            *(key[naming], use[naming].int(), answer[naming].int()),
            *(named_key[named], use[named].int(), end[named].int(), to_answers[named].int()),
        )
        return cls(*(column.cpu().numpy() for column in columns))
