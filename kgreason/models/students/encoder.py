"""The initial embeddings of a network's atoms."""

import copy

import torch
from torch import Tensor

from kgreason.data import GroundedNetwork
from kgreason.models.teacher import Teacher
from kgreason.ops import group_rows, take

_ATOMS_AT_ONCE = 2**12


class AtomEncoder(torch.nn.Module):
    """Narrows the teacher's atom embeddings to `channels`.

    Channel 0 is the teacher's log-odds for the atom. The others are a learned projection.

    Args:
        end_to_end: train a copy of the teacher's embeddings too.
    """

    def __init__(self, teacher: Teacher, channels: int, *, end_to_end: bool) -> None:
        super().__init__()
        nobody = teacher.graph.edge_type.new_zeros(1, device=teacher.device)
        with torch.no_grad():
            width = teacher.eval().atom_embedding(nobody, nobody, nobody).size(1)
        self.projection = torch.nn.Linear(width, channels - 1)
        self.embeddings = copy.deepcopy(teacher) if end_to_end else None

    def reset_parameters(self, teacher: Teacher) -> None:
        self.projection.reset_parameters()
        if self.embeddings is not None:
            self.embeddings.load_state_dict(teacher.state_dict())

    def forward(self, network: GroundedNetwork, teacher: Teacher, *, bodies: bool) -> Tensor:
        """`[atoms, channels]`. Without `bodies`, only the heads of ground rules are filled in."""
        head, rel, tail = network.atom.clone().unbind(1)
        # The teacher scores the two directions apart: give it each answer as it was asked.
        answer, query = network.answer_index, network.answer_query
        head[answer], rel[answer] = network.query_head[query], network.query_rel[query]
        tail[answer] = network.answer_entity
        if "origin_index" in network:
            head, rel, tail = take(network.origin_index, head, rel, tail)

        wanted = (~network.is_fact | bodies).nonzero()[:, 0]
        asked = [head, rel, tail]
        if "query_hide" in network:
            asked.append(_hidden_from_atoms(network))
        first, atom = group_rows((torch.column_stack(asked)[wanted] + 1).unbind(1))
        parts = [
            self._encode(self.embeddings or teacher, *take(rows, *asked))
            for rows in wanted[first].split(_ATOMS_AT_ONCE)
        ]
        h = torch.cat(parts).index_select(0, atom)
        return h.new_zeros(network.num_nodes, h.size(1)).index_copy(0, wanted, h)

    def _encode(self, source: Teacher, *asked: Tensor) -> Tensor:
        with torch.set_grad_enabled(torch.is_grad_enabled() and self.embeddings is not None):
            vector, score = source.embed_and_score(*asked)
        log_odds = source.log_odds(score).clamp(-50, 50)
        direction = torch.nn.functional.normalize(vector, dim=1)
        return torch.cat([log_odds[:, None], self.projection(direction).tanh()], dim=1)


def _hidden_from_atoms(network: GroundedNetwork) -> Tensor:
    """`[atoms, k]`: what the query of each atom hides. A fact belongs to no single query."""
    query = network.head_index.new_full((network.num_nodes,), -1)
    query[network.answer_index] = network.answer_query
    body, head = network.edge_index
    while (new := (query[body] < query[head]) & ~network.is_fact[body]).any():
        query[body[new]] = query[head[new]]
    return network.query_hide[query].masked_fill(query[:, None] < 0, -1)
