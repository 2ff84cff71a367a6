"""The rules behind chains of relations, each with its record in the evidence."""

import numpy as np
import torch
from torch import Tensor

from kgreason.data import FactIndex
from kgreason.logic import Atom, Measures, Rule, Term, Variable
from kgreason.mining.measures import DOUBT, TRUST_IN_AN_ATOM, chain_measures

# So many records are remembered, in about 100 MB.
_MOST_RECORDS = 2**18
_X, _Y, *_INNER = map(Variable, "XYABCDEFGHIJK")


class ChainRules:
    """Counts a rule in `index` when it first comes up.

    A chain is given as the directed relation of its query, and then those of its path from the
    answer backwards. A table of chains is `[n, hops + 1]`, on the CPU and padded with −1.
    """

    def __init__(self, index: FactIndex, relations: list[str]) -> None:
        self.index, self.relations = index, relations
        self._measures: dict[bytes, Measures] = {}
        self._rules: dict[bytes, Rule] = {}

    def reliability(self, table: Tensor) -> Tensor:
        """`[n]`: the confidence, less for a long rule and for one of few cases."""
        confidence = np.fromiter(map(_doubted, self._counted(table)), float)
        return torch.from_numpy(confidence * TRUST_IN_AN_ATOM ** (table[:, 1:] >= 0).sum(1).numpy())

    def named(self, table: Tensor) -> list[Rule]:
        """The rule of each chain."""
        rules, keys = self._rules, _keys(table)
        if new := {key: row for row, key in enumerate(keys) if key not in rules}:
            chains = table[list(new.values())]
            found = map(self._rule, chains.tolist(), self._counted(chains))
            rules.update(zip(new, found, strict=True))
        return [rules[key] for key in keys]

    def of_loop(self, rel: int, via: int) -> Rule:
        """An entity answers its own query `rel`, since an edge `via` leads to it."""
        return Rule(self.atom(_X, rel, _X), (self.atom(_INNER[0], via, _X),))

    def of_context(self, rel: int, via: int, is_loop: bool) -> Rule:
        """An entity answers a query `rel`, since an edge `via` leaves it."""
        inverted, relation = divmod(rel, len(self.relations))
        conclusion = Atom(_X, self.relations[relation], _X if is_loop else _Y)
        return Rule(conclusion, (self.atom(_X if is_loop or inverted else _Y, via, _INNER[0]),))

    def atom(self, source: Term, rel: int, target: Term) -> Atom:
        """A directed edge, as the graph stores it."""
        if rel < len(self.relations):
            return Atom(source, self.relations[rel], target)
        return Atom(target, self.relations[rel - len(self.relations)], source)

    def _counted(self, table: Tensor) -> list[Measures]:
        if len(self._measures) > _MOST_RECORDS:
            self._measures, self._rules = {}, {}
        known, keys = self._measures, _keys(table)
        if new := {key: row for row, key in enumerate(keys) if key not in known}:
            # A path leads backwards, so it is the body of the rule for the inverse.
            chains = table[list(new.values())].long()
            chains = self.index.inverse(chains).masked_fill(chains < 0, -1)
            counted = chain_measures(self.index, chains[:, 0], chains[:, 1:])
            known.update(zip(new, counted, strict=True))
        return [known[key] for key in keys]

    def _rule(self, chain: list[int], measures: Measures) -> Rule:
        rel, *backwards = (own for own in chain if own >= 0)
        order = 1 if rel < len(self.relations) else -1
        terms = [_X, *_INNER[: len(backwards) - 1], _Y][::order]
        body = tuple(map(self.atom, terms, backwards[::-1], terms[1:]))[::order]
        weight = round(measures.std_confidence, 4)
        return Rule(self.atom(terms[0], rel, terms[-1]), body, weight, True, measures)


def _keys(table: Tensor) -> list[bytes]:
    rows = table.contiguous().numpy()
    return rows.view(f"V{rows.itemsize * rows.shape[1]}")[:, 0].tolist()


def _doubted(rule: Measures) -> float:
    """The weight that a miner would give."""
    return rule.support / (rule.support / rule.std_confidence + DOUBT) if rule.support else 0.0
