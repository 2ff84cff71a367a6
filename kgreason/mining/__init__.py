"""Rules from facts."""

from kgreason.mining.bank import mine_bank
from kgreason.mining.miner import MiningOptions, mine_rules

__all__ = ["MiningOptions", "mine_bank", "mine_rules"]
