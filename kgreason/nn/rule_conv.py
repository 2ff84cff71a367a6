"""One hop of reasoning over a grounded Markov network."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding
from torch_geometric.nn import MessagePassing

from kgreason.data import GroundedNetwork
from kgreason.errors import unknown_name
from kgreason.logic import Rule
from kgreason.nn.tnorm import TNORMS, TNormName
from kgreason.nn.update import RuleUpdate
from kgreason.ops import scatter_max, segment_sum

_INPUTS = ("rule_type", "y_body", "body_mask", "y_i", "h_i", "h_body", "h_rule")


class Hop(NamedTuple):
    """The state of a network after one hop.

    Attributes:
        y: `[atoms]`, the truths; 0 is "not proved".
        h: `[atoms, channels]`, the embeddings, if the layer reads any.
        winner: `[atoms]`, the ground rule that gives each atom its truth, or −1 if none does.
        value: `[ground rules]`, what each one offers its head; −inf if it did not fire.
    """

    y: Tensor
    h: Tensor | None
    winner: Tensor
    value: Tensor


class RuleConv(MessagePassing):
    """Gives each ground rule a value, and each atom the best value among its ground rules.

    A new layer overrides `message`, which returns a value in [0, 1] for each of `n` ground rules.
    It names the arguments that it wants, and only those are computed:

    | Argument | Shape | |
    |---|---|---|
    | `rule_type` | `[n]` | which rule |
    | `y_body` | `[n, width]` | the body's truths, padded with 1 |
    | `body_mask` | `[n, width]` | false for the padding |
    | `y_i` | `[n]` | the head's truth so far |
    | `h_i` | `[n, channels]` | the head's embedding |
    | `h_body` | `[n, width, channels]` | the body's embeddings, padded with 0 |
    | `h_rule` | `[n, channels]` | the head's embedding as this ground rule alone updates it |

    A ground rule fires only if its whole body has a truth above 0, so whatever `message` does,
    a winner is the last step of a real proof.

    Args:
        channels: the width of the atom embeddings.
        aggregation: with "sum", a total s of the values gives the truth s / (1 + s).
        update_embeddings: each hop first moves an atom's embedding by the mean of what its
            ground rules propose. A layer that reads `h_rule` always does.

    Attributes:
        prior: `[rules]`, each rule's weight, or ½ where it has none.
    """

    prior: Tensor

    def __init__(
        self,
        rules: Sequence[Rule],
        channels: int = 16,
        *,
        tnorm: TNormName = "godel",
        aggregation: Literal["max", "sum"] = "max",
        update_embeddings: bool = False,
    ) -> None:
        super().__init__(aggr=None, node_dim=0)
        self.num_rules = len(rules)
        self.width = max((len(rule.body) for rule in rules), default=1)
        self.channels = channels
        self.tnorm = TNORMS[tnorm]
        self.aggregation = aggregation
        weights = [0.5 if rule.weight is None else rule.weight for rule in rules]
        self.register_buffer("prior", torch.tensor(weights).clamp(1e-4, 0.99), persistent=False)

        self.inputs = frozenset(self.inspector.get_param_names("message"))
        if unknown := sorted(self.inputs.difference(_INPUTS)):
            raise unknown_name(f"argument of {type(self).__name__}.message", unknown[0], _INPUTS)
        self.reads_embeddings = bool(self.inputs & {"h_i", "h_body", "h_rule"})
        self.updater = None
        if "h_rule" in self.inputs or (update_embeddings and self.reads_embeddings):
            self.updater = RuleUpdate(self.num_rules, self.width, channels)

    @property
    def tells_groundings_apart(self) -> bool:
        """Whether a second grounding of a rule from facts, for the same head, can matter."""
        return "h_body" in self.inputs or self.updater is not None or self.aggregation == "sum"

    def forward(
        self, network: GroundedNetwork, y: Tensor | None = None, h: Tensor | None = None
    ) -> Hop:
        """Runs one hop. No atom falls below its initial truth, so a fact stays at 1.

        Args:
            y: `[atoms]`, the truths after the last hop; by default `network.truth`.
            h: `[atoms, channels]`, if the layer reads embeddings.
        """
        y = network.truth if y is None else y
        head, body, mask = network.head_index, network.body_index, network.body_mask
        y_body = y.index_select(0, body.flatten()).view_as(body).masked_fill(~mask, 1)
        fires = (y_body != 0).all(dim=1)
        h_body = h_rule = None
        if self.reads_embeddings and h is None:
            raise ValueError(f"{type(self).__name__} needs the atom embeddings `h`")
        if h is not None and ("h_body" in self.inputs or self.updater is not None):
            h_body = embedding(body, h) * mask[..., None]
            if self.updater is not None:
                h_head = h.index_select(0, head)
                change = self.updater(h_head, h_body, network.rule_type) * fires[:, None]
                firing = segment_sum(fires.to(h.dtype), head, len(h)).clamp(min=1)
                h, h_rule = h + segment_sum(change, head, len(h)) / firing[:, None], h_head + change

        best, winner, value = self.propagate(
            torch.stack([body[:, 0], head]),  # One edge for each ground rule.
            size=(len(y), len(y)),
            y=y,
            h=h,
            y_body=y_body,
            h_body=h_body,
            h_rule=h_rule,
            body_mask=mask,
            rule_type=network.rule_type,
            fires=fires,
        )
        stands = (network.truth > 0) & (network.truth >= best)
        y = torch.where(stands | (winner < 0), network.truth, best)
        return Hop(y, h, winner.masked_fill(stands, -1), value)

    def message(self, y_body: Tensor) -> Tensor:
        """Plain fuzzy logic: a head is as true as its body `y_body` `[n, width]`."""
        return self.tnorm(y_body)

    def aggregate(
        self, inputs: Tensor, index: Tensor, dim_size: int, fires: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Each atom's value and winner `[atoms]`, and the values; the arguments are `[n]`."""
        if inputs.shape != index.shape:
            raise ValueError(f"`message` must return the shape [n], not {list(inputs.shape)}")
        value = inputs.masked_fill(~fires, -torch.inf)
        best, winner = scatter_max(value, index, dim_size)
        if self.aggregation == "sum":
            total = segment_sum(inputs * fires, index, dim_size)
            best = total / (1 + total)
        return best, winner, value

    def learned(self) -> dict[str, Tensor]:
        """Figures `[rules]` that say what training made of each rule, by name."""
        return {}

    def formula(self, rule: Rule, rule_type: Tensor, h_body: Tensor) -> str | None:
        """What a layer that rewrites rules made of one ground rule, for its proof.

        Args:
            rule_type: `[1]`.
            h_body: `[1, width, channels]`.
        """
        return None

    def _set_jittable_templates(self, *args: Any, **kwargs: Any) -> None:
        """Skips PyG's generated `propagate`: it goes stale when a notebook redefines a layer."""
