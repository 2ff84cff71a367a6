"""The walker's settings, and the models of the literature as values of them."""

import math
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from kgreason.data import KnowledgeGraph
from kgreason.errors import unknown_name
from kgreason.models.base import MAX_DRAWS, MAX_WIDTH, TrainingOptions

Share = Annotated[float, Field(ge=0, le=1)]


class WalkerOptions(TrainingOptions):
    """The settings of a walker. `graph_defaults` and `VARIANTS` change some.

    Attributes:
        variant: the name of the model, one of `VARIANTS`.
        dropout: of the entities' embeddings.
        action_dropout: the share of actions that are hidden at random while sampling.
        entropy: the weight of the entropy bonus.
        baseline: the weight of the baseline, the mean reward of a query's other rollouts.
        max_actions: an entity with more edges offers a sample of them.
        pretrained: the policy's embeddings start from `vectors`, not at random.
        vectors: whose frozen embeddings those are, and semantic consistency is computed on.
        alpha_relation, alpha_entity, beta: see `SemanticConsistency`.
        learn_matrices: train its W_r and W_e, or leave them at 0.
        directions: train on queries for both ends of a fact or, as the papers do, for tails.
        warm_start: up to this share of the training, the policy imitates paths to the answers.
        path_encoder, closeness: the share of the training for LMH-KGR's encoder, which comes first,
            and the weight that then keeps the embeddings close to its own.
        path_confidence: PS-Agent's limit on the reward.
        similarity_reward, final_stop: RF2's reward for a miss, and its end to a walk that stops.
        rule_beam, random_share: RARL's beam in place of rollouts, and its share of random places.
        optimizer: for the policy's matrices; all else has Adam.
        mixed_precision: train with bf16 products where the hardware has them.
    """

    patience: PositiveInt | None = None
    learning_rate: PositiveFloat = 1e-2

    variant: str = "sce"
    hops: int = Field(3, ge=1, le=8)
    dim: int = Field(64, ge=1, le=MAX_WIDTH)
    layers: int = Field(1, ge=1, le=16)
    dropout: float = Field(0.1, ge=0, lt=1)
    rollouts: int = Field(12, ge=1, le=MAX_DRAWS)
    beam: int = Field(128, ge=1, le=MAX_DRAWS)
    max_actions: int = Field(400, ge=1, le=MAX_DRAWS)
    action_dropout: float = Field(0.5, ge=0, lt=1)
    entropy: NonNegativeFloat = 0.02
    baseline: Share = 1.0
    soft_reward: bool = True
    pretrained: bool = True
    consistency: bool = True
    vectors: Literal["teacher", "transe"] = "teacher"
    alpha_relation: Share = 0.5
    alpha_entity: Share = 0.3
    beta: Share = 0.5
    learn_matrices: bool = True
    directions: Literal["both", "tails"] = "both"
    warm_start: Share = 0.0
    path_encoder: Share = 0.0
    closeness: NonNegativeFloat = 0.05
    path_confidence: bool = False
    similarity_reward: bool = False
    final_stop: bool = False
    rule_beam: bool = False
    random_share: Share = 0.5
    optimizer: Literal["muon", "adam"] = "muon"
    mixed_precision: bool = True

    @property
    def reads_vectors(self) -> bool:
        return self.consistency or self.pretrained or self.similarity_reward


_MULTI_HOP = {"consistency": False, "pretrained": False}
_MINERVA = _MULTI_HOP | {"soft_reward": False, "action_dropout": 0.0, "warm_start": 0.0}
_RF2 = {"vectors": "transe", "soft_reward": False, "similarity_reward": True, "final_stop": True}

VARIANTS: dict[str, dict[str, Any]] = {
    "sce": {},
    "sce-no-entity": {"beta": 1.0},
    "sce-no-relation": {"beta": 0.0},
    "sce-no-local": {"alpha_relation": 0.0, "alpha_entity": 0.0},
    "sce-no-global": {"alpha_relation": 1.0, "alpha_entity": 1.0},
    "multi-hop": _MULTI_HOP,
    "pt-mh": _MULTI_HOP | {"pretrained": True},
    "minerva": _MINERVA,
    "ps-agent": _MULTI_HOP | {"path_confidence": True},
    "lmh-kgr": _MULTI_HOP | {"path_encoder": 0.2},
    "rarl": _MINERVA | {"rule_beam": True},
    "rf2": _RF2 | {"consistency": False},
}

# In a dense graph there is much to learn about each entity. In a sparse one there is little, and a
# policy soon knows it by heart.
_SMALL_AND_DENSE = {"epochs": 40, "batch_size": 256, "dropout": 0.0}
_SMALL_AND_SPARSE = {"epochs": 10, "batch_size": 128, "dropout": 0.6, "entropy": 0.1}
_LEAST_STEPS = 400

_PUBLISHED = "hops action_dropout entropy max_actions alpha_relation alpha_entity beta"
_CHOSEN = "dim dropout rollouts batch_size epochs epoch_size warm_start"

BENCHMARK_SETTINGS: dict[str, dict[str, Any]] = {
    name: dict(zip(f"{_PUBLISHED} {_CHOSEN}".split(), published + chosen, strict=True))
    for name, published, chosen in [
        ("umls", (2, 0.95, 0.05, 400, 0.3, 0.1, 0.7), (64, 0.0, 12, 256, 14, None, 0.0)),
        ("kinship", (2, 0.9, 0.05, 400, 0.5, 0.1, 0.7), (64, 0.0, 12, 256, 40, None, 0.0)),
        ("wn18rr", (3, 0.5, 0.02, 500, 0.1, 0.3, 0.5), (32, 0.6, 8, 512, 3, None, 0.4)),
        ("fb15k-237", (3, 0.5, 0.02, 400, 0.7, 0.5, 0.3), (64, 0.3, 12, 512, 4, None, 0.98)),
    ]
}
"""First those of Multi-Hop (Lin et al., 2018) and of the SCE paper's Table 7, then those chosen on
validation data. WN18RR's action dropout and entropy are higher than Multi-Hop's, by that choice."""

# A benchmark, a setting that singles out some walkers, and what they get there. Later rows win.
_EXCEPTIONS: list[tuple[str, dict[str, Any], dict[str, Any]]] = [
    # With neither a teacher's vectors nor a warm start, a walker has more to learn.
    ("umls", {"pretrained": False}, {"epochs": 28}),
    ("umls", {"vectors": "transe"}, {"epochs": 28}),
    ("kinship", {"pretrained": False}, {"epochs": 80}),
    ("kinship", {"vectors": "transe"}, {"epochs": 80}),
    # With no soft reward, it soon learns a small graph by heart, or keeps to its first paths.
    ("umls", {"variant": "minerva"}, {"dropout": 0.5, "entropy": 0.15, "learning_rate": 3e-3}),
    ("kinship", {"variant": "minerva"}, {"dropout": 0.5, "epochs": 16, "rollouts": 32}),
    ("kinship", {"variant": "rarl"}, {"dropout": 0.5, "epochs": 16}),
    ("kinship", {"variant": "rf2"}, {"dropout": 0.3, "epochs": 16}),
    ("wn18rr", {"variant": "minerva"}, {"entropy": 0.1}),
]

PAPER_SETTINGS = {
    "dim": 200,
    "layers": 3,
    "rollouts": 20,
    "optimizer": "adam",
    "learning_rate": 1e-3,
    "warm_start": 0.0,
    "epochs": 100,
}
"""The papers' policy and training, which take far longer."""


def settings_for(benchmark: str | None, options: dict[str, Any]) -> dict[str, Any]:
    """`options`, over those of the variant that they name, over those of the `benchmark`."""
    if (name := options.get("variant", "sce")) not in VARIANTS:
        raise unknown_name("walker", name, VARIANTS)
    shared, own = BENCHMARK_SETTINGS.get(benchmark or "", {}), VARIANTS[name] | options
    for graph, condition, settings in _EXCEPTIONS:
        if graph == benchmark and condition.items() <= own.items():
            shared = shared | settings
    return shared | own


def graph_defaults(graph: KnowledgeGraph) -> dict[str, Any]:
    """The denser the graph, the shorter the walks, and the more each step has to explore."""
    degree = 2 * graph.num_edges / max(graph.num_entities, 1)
    is_dense = degree >= 64
    shared = {
        "hops": 2 if degree**2 >= graph.num_entities else 3,
        "action_dropout": 0.9 if is_dense else 0.5,
        "entropy": 0.05 if is_dense else 0.02,
        "epoch_size": 65_536,
    }
    if graph.num_edges >= 15_000:
        # REINFORCE alone would seldom find the answer. But where an entity is linked to most
        # others, any step leads to it, and imitation would only learn the facts by heart.
        warm_start = 0.8 if degree < graph.num_entities else 0.0
        return shared | {"epochs": 10, "batch_size": 512, "dropout": 0.3, "warm_start": warm_start}
    own = _SMALL_AND_DENSE if is_dense else _SMALL_AND_SPARSE
    steps = max(math.ceil(2 * graph.num_edges / own["batch_size"]), 1)
    return shared | own | {"epochs": max(own["epochs"], math.ceil(_LEAST_STEPS / steps))}
