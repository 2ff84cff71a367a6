"""Helpers with no knowledge of graphs or rules."""

from kgreason.utils import processes
from kgreason.utils.options import Options, keywords_of
from kgreason.utils.precision import bf16_products
from kgreason.utils.solver import minimise
from kgreason.utils.tensor_bytes import tensor_bytes

__all__ = ["Options", "bf16_products", "keywords_of", "minimise", "processes", "tensor_bytes"]
