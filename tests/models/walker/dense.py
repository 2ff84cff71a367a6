"""The policy as it is usually written: a GRU call for each walk, and actions padded to the most."""

import torch

from kgreason.models.walker import STOP


class DensePolicy:
    """Shares the weights of a walker."""

    def __init__(self, walker):
        self.policy, graph = walker.policy, walker.graph
        self.num_relations, self.has_loops = graph.num_relations, graph.has_loops()
        edges = [[] for _ in range(graph.num_entities)]
        for fact, (head, relation, tail) in enumerate(graph.triples.tolist()):
            edges[head].append((relation, tail, fact))
            edges[tail].append((relation + graph.num_relations, head, fact))
        most = walker.options.max_actions
        rows = [[*sorted(own)[:most], (STOP, entity, -2)] for entity, own in enumerate(edges)]
        self.table = torch.nn.utils.rnn.pad_sequence(
            list(map(torch.tensor, rows)), batch_first=True, padding_value=-1
        )

    def advance(self, history, relation, entity):
        action = torch.cat([self.policy.relation[relation], self.policy.entity[entity]], dim=1)
        return self.policy.gru(action[None], history)[1]

    def start(self, head):
        return self.advance(None, torch.full_like(head, -2), head)

    def actions(self, history, here, head, rel, hide, moved, last):
        """The relations, entities and log-probabilities, all `[n, most actions]`."""
        policy = self.policy
        relation, entity, fact = self.table[here].unbind(2)
        allowed = (entity >= 0) & (fact != hide[:, None])
        if last:
            own_relation, own_entity, own_fact = self.table[head].unbind(2)
            is_known = (own_relation == rel[:, None]) & (own_fact != hide[:, None])
            known = own_entity.masked_fill(~is_known, -9).sort(dim=1).values
            place = torch.searchsorted(known, entity.contiguous()).clamp(max=known.size(1) - 1)
            allowed &= known.gather(1, place) != entity
            returns = self.has_loops[rel, None] & (moved[:, None] | (relation != STOP))
            allowed &= (entity != head[:, None]) | returns
        state = torch.cat([policy.entity[here], policy.relation[rel], history[-1]], dim=1)
        wanted = policy.output(policy.hidden(state).relu())
        vectors = torch.cat([policy.relation[relation], policy.entity[entity]], dim=2)
        logits = (vectors @ wanted[:, :, None])[..., 0].float().masked_fill(~allowed, -1e9)
        return relation, entity, logits.log_softmax(dim=1).masked_fill(~allowed, -torch.inf)

    def search(self, head, rel, hide, steps, width=None):
        """One query's `width` best walks, or all: relations, entities and log-probabilities."""
        head, rel, hide = (torch.tensor([value]) for value in (head, rel, hide))
        history, here, total = self.start(head), head, torch.zeros(1)
        relations = entities = torch.empty(1, 0, dtype=torch.long)
        for step in range(1, steps + 1):
            query = (column.expand(len(here)) for column in (head, rel, hide))
            moved = (relations != STOP).any(dim=1)
            relation, entity, log_prob = self.actions(history, here, *query, moved, step == steps)
            log_prob = (total[:, None] + log_prob).flatten()
            best = log_prob.argsort(descending=True, stable=True)[: width if step < steps else None]
            best = best[log_prob[best] > -torch.inf]
            parent, total, here = best // entity.size(1), log_prob[best], entity.flatten()[best]
            relations = torch.column_stack([relations[parent], relation.flatten()[best]])
            entities = torch.column_stack([entities[parent], here])
            if step < steps:
                history = self.advance(history[:, parent], relations[:, -1], here)
        return relations, entities, total
