"""The standard benchmarks, and a generator of family graphs."""

from kgreason.datasets.benchmark import Benchmark, load_benchmark
from kgreason.datasets.catalog import BENCHMARKS, BenchmarkSpec
from kgreason.datasets.download import DownloadError
from kgreason.datasets.family import FamilyGraph, generate_family
from kgreason.datasets.path_scores import PathScores

__all__ = [
    "BENCHMARKS",
    "Benchmark",
    "BenchmarkSpec",
    "DownloadError",
    "FamilyGraph",
    "PathScores",
    "generate_family",
    "load_benchmark",
]
