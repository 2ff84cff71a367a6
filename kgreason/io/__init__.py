"""Triple files, query files and rule files."""

from typing import TYPE_CHECKING

from kgreason.exports import on_first_use

if TYPE_CHECKING:
    from kgreason.io.export import format_csv, format_ntriples
    from kgreason.io.files import NamedQuery, Row, read_queries, read_rows, read_triples
    from kgreason.io.graphs import convert_graph, read_graph
    from kgreason.io.options import ReadOptions
    from kgreason.io.rules import export_rules, format_rules, read_rules, write_rules
    from kgreason.io.text import clean_name

__all__ = [
    "NamedQuery",
    "ReadOptions",
    "Row",
    "clean_name",
    "convert_graph",
    "export_rules",
    "format_csv",
    "format_ntriples",
    "format_rules",
    "read_graph",
    "read_queries",
    "read_rows",
    "read_rules",
    "read_triples",
    "write_rules",
]

__getattr__, __dir__ = on_first_use(
    __name__, "text", "options", "export", "files", "graphs", "rules"
)
