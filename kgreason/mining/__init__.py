"""Rules from facts."""

from kgreason.mining.miner import MiningOptions, mine_rules

__all__ = ["MiningOptions", "mine_rules"]
