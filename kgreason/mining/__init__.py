"""Rules from facts."""

from kgreason.mining.bank import mine_bank
from kgreason.mining.confidence import measured
from kgreason.mining.miner import MiningOptions, mine_rules

__all__ = ["MiningOptions", "measured", "mine_bank", "mine_rules"]
