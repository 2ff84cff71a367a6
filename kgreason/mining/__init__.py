"""Rules from facts."""

from kgreason.mining.measures import chain_measures, measured, reweighed
from kgreason.mining.miner import mine_bank, mine_rules
from kgreason.mining.options import MiningOptions

__all__ = ["MiningOptions", "chain_measures", "measured", "mine_bank", "mine_rules", "reweighed"]
