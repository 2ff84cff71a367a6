"""Mines the rules of an additive student: many, weak, and both for and against."""

import logging
from typing import Any

import torch
from torch import Tensor

from kgreason.data import Adjacency, FactIndex, KnowledgeGraph, RuleBank
from kgreason.mining.chains import ChainMiner
from kgreason.mining.confidence import confidence_of
from kgreason.mining.miner import MIN_SUPPORT, MiningOptions
from kgreason.mining.traits import mine_traits
from kgreason.utils import processes

logger = logging.getLogger(__name__)

_MOST_CHAINS = 4000


def mine_bank(
    graph: KnowledgeGraph, *, facts: Tensor | None = None, seed: int = 0, **options: Any
) -> RuleBank:
    """Chains of up to five atoms, and rules with constants and dangling atoms.

    It runs on the CPU. The result depends on the arguments alone.

    Args:
        facts: `[n]`, the ids of the facts whose chains to look for; by default all.
        options: any of `MiningOptions`.
    """
    settings, triples = MiningOptions.checked(options), graph.triples.cpu()
    if len(triples) == 0:
        return RuleBank.from_rules([], graph)[0]
    index = FactIndex(triples, graph.num_entities, graph.num_relations)
    adjacency = Adjacency.from_index(index)
    miner = ChainMiner(
        index,
        adjacency,
        max_length=settings.max_length,
        min_support=settings.min_support,
        walks=settings.walks,
        most_rules=settings.rules_per_relation or _MOST_CHAINS,
        seed=seed,
    )
    triples = triples if facts is None else triples[facts.cpu()]
    relation, order = triples[:, 1].sort(stable=True)
    groups = triples[order].split(relation.bincount().tolist())
    examples = [miner.draw(number, own) for number, own in enumerate(groups) if len(own)]
    parts = [RuleBank.from_rules([], graph)[0].to(triples.device)]
    parts += map(miner.mine, processes.own_share(examples))
    chains = RuleBank(*(processes.gathered(torch.cat(own)) for own in zip(*parts, strict=True)))
    chains = chains.select(chains.head.argsort(stable=True))
    chains = chains._replace(confidence=confidence_of(index, chains, seed))
    traits = mine_traits(
        adjacency, settings.min_support or MIN_SUPPORT, constants=settings.constants
    )
    logger.info(
        "mined %d chains of up to %d atoms, and %d other rules",
        *(chains.size, miner.max_length, traits.size),
    )
    return RuleBank(*map(torch.cat, zip(chains, traits, strict=True))).to(graph.device)
