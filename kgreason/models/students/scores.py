"""From the values of an answer's proofs to its score: on tensors, and in plain Python."""

import math
from collections.abc import Callable, Sequence

from torch import Tensor

from kgreason.data import GroundedNetwork
from kgreason.logic import Proof, Rule
from kgreason.nn import Hop, RuleConv
from kgreason.ops import scatter_max, segment_sum

# The share of an answer's score that its next-best proofs decide.
TIE_BREAK = 1e-3
_PLAIN_TNORMS: dict[str, Callable[[list[float]], float]] = {
    "godel": min,
    "product": math.prod,
    "lukasiewicz": lambda truths: max(sum(truths) - len(truths) + 1, 0),
}


def atom_scores(layer: RuleConv, network: GroundedNetwork, last: Hop) -> Tensor:
    """`[atoms]`, in double precision, so that the tie-break is not rounded away."""
    if not layer.aggregates_plainly:
        return last.y.double()
    value, head = last.value.double().clamp(min=0), network.head_index
    if layer.aggregation == "sum":
        total = segment_sum(value, head, network.num_nodes)
        return total / (1 + total)
    best, _ = scatter_max(value, head, network.num_nodes)
    others = segment_sum(value.square(), head, network.num_nodes) - best.square()
    return best * (1 - TIE_BREAK / (1 + others.clamp(min=0)))


def replayed(
    proof: Proof,
    gate_of: Callable[[Rule], float],
    tnorm: str,
    truth_of: Callable[[Sequence[float]], float],
) -> float:
    """The gate of the rule of `proof` times the t-norm of its body; NaN if an atom is assumed.

    Args:
        truth_of: an atom's truth, from the values of its proofs.
    """
    if proof.rule is None:
        return 1.0 if proof.kind == "fact" else math.nan
    values = [replayed(child, gate_of, tnorm, truth_of) for child in proof.children]
    if any(map(math.isnan, values)):
        return math.nan
    truths = [truth_of([x]) if c.rule else x for c, x in zip(proof.children, values, strict=True)]
    return gate_of(proof.rule) * _PLAIN_TNORMS[tnorm](truths)
