"""Triple files, query files and rule files."""

from kgreason.io.export import format_csv, format_ntriples
from kgreason.io.graphs import read_graph
from kgreason.io.objects import convert_graph
from kgreason.io.options import ReadOptions
from kgreason.io.queries import NamedQuery, read_queries
from kgreason.io.rules import (
    export_rules,
    format_rules,
    read_rules,
    write_rules,
)
from kgreason.io.text import clean_name
from kgreason.io.triples import read_triples

__all__ = [
    "NamedQuery",
    "ReadOptions",
    "clean_name",
    "convert_graph",
    "export_rules",
    "format_csv",
    "format_ntriples",
    "format_rules",
    "read_graph",
    "read_queries",
    "read_rules",
    "read_triples",
    "write_rules",
]
