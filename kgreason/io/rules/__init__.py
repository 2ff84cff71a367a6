"""Rule files: four forms in, and two out."""

from kgreason.io.rules.names import in_names_of
from kgreason.io.rules.reader import parse_rules, read_rules
from kgreason.io.rules.writer import export_rules, format_rules, write_rules

__all__ = [
    "export_rules",
    "format_rules",
    "in_names_of",
    "parse_rules",
    "read_rules",
    "write_rules",
]
