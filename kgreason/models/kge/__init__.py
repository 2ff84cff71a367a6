"""Embedding models: accurate black boxes, and the students' teachers."""

from kgreason.models.kge.base import EmbeddingModel, EmbeddingOptions
from kgreason.models.kge.complex import ComplEx
from kgreason.models.kge.conve import ConvE
from kgreason.models.kge.distmult import DistMult
from kgreason.models.kge.expressive import ExpressivE
from kgreason.models.kge.rotate import RotatE
from kgreason.models.kge.transe import TransE

EMBEDDING_MODELS: dict[str, type[EmbeddingModel]] = {
    "complex": ComplEx,
    "conve": ConvE,
    "distmult": DistMult,
    "expressive": ExpressivE,
    "rotate": RotatE,
    "transe": TransE,
}

__all__ = [
    "EMBEDDING_MODELS",
    "ComplEx",
    "ConvE",
    "DistMult",
    "EmbeddingModel",
    "EmbeddingOptions",
    "ExpressivE",
    "RotatE",
    "TransE",
]
