"""Rule files: four forms in, our own form out."""

from kgreason.io.rules.reader import parse_rules, read_rules
from kgreason.io.rules.writer import (
    check_rule_destination,
    export_rules,
    format_rules,
    write_rules,
)

__all__ = [
    "check_rule_destination",
    "export_rules",
    "format_rules",
    "parse_rules",
    "read_rules",
    "write_rules",
]
