"""The command line still imports `percent` from here."""

from kgreason.display import percent

__all__ = ["percent"]
