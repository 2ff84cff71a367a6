"""Defaults that the command line shares with the library, and must know without importing torch."""

MEMORY_GIB = 1.0
SUGGESTION_BUDGET = 500_000
