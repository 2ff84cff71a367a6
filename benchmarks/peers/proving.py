"""Ten new answers to each of a batch of test queries, each with one proof, all by name.

Both sides use what they have learned for the curves. No query is asked twice.
"""

import itertools

import torch

import kgreason
from benchmarks.peers import anyburl
from benchmarks.peers.contest import Entrant
from kgreason.datasets import load_benchmark

TOP = 10


class _Prover(Entrant):
    """`run` asks the `queries`, and `proved` gives the answers of each that have a proof."""

    QUERIES = 1000

    def __init__(self, graph, named):
        right = {}
        for head, rel, tail in named(graph.test_triples[graph.can_score(graph.test_triples)]):
            right.setdefault((head, rel, None), set()).add(tail)
            right.setdefault((None, rel, tail), set()).add(head)
        listed = list(right)
        self.right, self.left = right, (listed[i] for i in torch.randperm(len(listed)).tolist())

    def turn(self):
        self.queries = list(itertools.islice(self.left, self.QUERIES))
        if not self.queries:
            raise ValueError("the test queries are used up; ask for fewer repeats")
        self.share = len(self.queries)
        return super().turn()

    def quality(self):
        proved = self.proved()
        hits = sum(not self.right[query].isdisjoint(proved[query]) for query in self.queries)
        size = sum(map(len, proved.values())) / self.share
        return f"{size:.1f} answers, a right one for {hits / self.share:.0%}"


class Ours(_Prover):
    probabilities = False

    def __init__(self, benchmark, out, seconds, device="cpu"):
        graph = load_benchmark(benchmark)
        super().__init__(graph, graph.named)
        self.reasoner = kgreason.load(
            out / benchmark / f"fit-{seconds}/{benchmark}-0", device=device
        )

    def run(self):
        found = self.reasoner.ask_all(self.queries, top=TOP, probabilities=self.probabilities)
        self.answers = list(found)

    def proved(self):
        entities = ([answer.entity for answer in own if answer.proofs] for own in self.answers)
        return dict(zip(self.queries, entities, strict=True))


class Probable(Ours):
    """The usual call, which also asks each answer from its other end for a probability."""

    name, probabilities, QUERIES = "kgreason, with probabilities", True, 200


class PyClause(_Prover):
    """With its default ranking. An explanation is an answer's best rule, with its groundings."""

    name = "PyClause"

    def __init__(self, benchmark, out, seconds, device="cpu"):
        from c_clause import PredictionHandler, QAHandler

        graph = load_benchmark(benchmark)
        super().__init__(graph, anyburl.named)
        self.loader = anyburl.loader(out / benchmark / f"rules-{seconds}", graph.triples)
        options = anyburl.options(
            {
                "qa_handler.topk": TOP,
                "prediction_handler.collect_explanations": True,
                "prediction_handler.num_top_rules": 1,
            }
        )
        self.asker = QAHandler(options.get("qa_handler"))
        self.explainer = PredictionHandler(options.get("prediction_handler"))

    def run(self):
        self.found = []
        for direction, place in (("tail", 2), ("head", 0)):
            queries = [query for query in self.queries if query[place] is None]
            pairs = [(query[2 - place], query[1]) for query in queries]
            self.asker.calculate_answers(pairs, self.loader, direction)
            for query, answers in zip(queries, self.asker.get_answers(True), strict=True):
                self.found += [(query, entity) for entity, _ in answers[:TOP]]
        triples = [[term or entity for term in query] for query, entity in self.found]
        self.explainer.calculate_scores(triples, self.loader)
        self.explanations = self.explainer.get_explanations(True)

    def proved(self):
        proved = {query: [] for query in self.queries}
        for (query, entity), rules in zip(self.found, self.explanations[1], strict=True):
            proved[query] += [entity] * bool(rules)
        return proved
