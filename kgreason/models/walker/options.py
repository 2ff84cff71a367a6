"""The walker's settings, and the models of the literature as values of them."""

from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from kgreason.data import KnowledgeGraph
from kgreason.models.base import MAX_DRAWS, MAX_WIDTH, TrainingOptions

Share = Annotated[float, Field(ge=0, le=1)]


class WalkerOptions(TrainingOptions):
    """The settings of a walker. `graph_defaults` and `VARIANTS` change some.

    Attributes:
        variant: the name of the model, one of `VARIANTS`.
        action_dropout: the share of actions that are hidden at random while sampling.
        entropy: the weight of the entropy bonus.
        baseline: the weight of the baseline, the mean reward of a query's other rollouts.
        max_actions: an entity with more edges offers a sample of them.
        pretrained: the policy's embeddings start from `vectors`, not at random.
        vectors: whose frozen embeddings those are, and semantic consistency is computed on.
        alpha_relation, alpha_entity, beta: see `SemanticConsistency`.
        mixed_precision: train with bf16 products where the hardware has them.
    """

    epochs: PositiveInt = 25
    learning_rate: PositiveFloat = 3e-3
    decay: float = Field(0.85, gt=0, le=1)
    batch_size: int = Field(128, ge=4)
    averaging: bool = True

    variant: str = "sce"
    hops: int = Field(3, ge=1, le=8)
    dim: int = Field(200, ge=1, le=MAX_WIDTH)
    layers: int = Field(3, ge=1, le=16)
    dropout: float = Field(0.1, ge=0, lt=1)
    rollouts: int = Field(20, ge=1, le=MAX_DRAWS)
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
    mixed_precision: bool = True

    @property
    def reads_vectors(self) -> bool:
        return self.consistency or self.pretrained


VARIANTS: dict[str, dict[str, Any]] = {
    "sce": {},
    "sce-no-entity": {"beta": 1.0},
    "sce-no-relation": {"beta": 0.0},
    "sce-no-local": {"alpha_relation": 0.0, "alpha_entity": 0.0},
    "sce-no-global": {"alpha_relation": 1.0, "alpha_entity": 1.0},
    "multi-hop": {"consistency": False, "pretrained": False},
    "pt-mh": {"consistency": False, "pretrained": True},
    "minerva": {
        "consistency": False,
        "pretrained": False,
        "soft_reward": False,
        "action_dropout": 0.0,
    },
}

_COLUMNS = (
    "hops batch_size action_dropout entropy dropout max_actions alpha_relation alpha_entity beta"
)

BENCHMARK_SETTINGS: dict[str, dict[str, Any]] = {
    name: dict(zip(_COLUMNS.split(), values, strict=True))
    for name, values in {
        "umls": (2, 128, 0.95, 0.05, 0.1, 400, 0.3, 0.1, 0.7),
        "kinship": (2, 128, 0.9, 0.05, 0.1, 400, 0.5, 0.1, 0.7),
        "wn18rr": (3, 512, 0.5, 0.02, 0.3, 500, 0.1, 0.3, 0.5),
        "fb15k-237": (3, 128, 0.5, 0.02, 0.1, 400, 0.7, 0.5, 0.3),
    }.items()
}
"""Those of Multi-Hop (Lin et al., 2018), and the three weights of the SCE paper's Table 7.

WN18RR's two dropouts and its entropy are higher than Multi-Hop's, by choice on validation data.
"""
BENCHMARK_SETTINGS["fb15k-237"] |= {"learning_rate": 1.2e-3, "patience": 5}


def graph_defaults(graph: KnowledgeGraph) -> dict[str, Any]:
    """The denser the graph, the shorter the walks, and the more each step has to explore."""
    degree = 2 * graph.num_edges / max(graph.num_entities, 1)
    small = graph.num_edges < 15_000
    return {
        "hops": 2 if degree**2 >= graph.num_entities else 3,
        "action_dropout": 0.9 if degree >= 64 else 0.5,
        "entropy": 0.05 if degree >= 64 else 0.02,
        "patience": 6 if small else 3,
        "epoch_size": 65_536,
    }
