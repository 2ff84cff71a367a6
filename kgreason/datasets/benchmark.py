"""A benchmark as a PyG dataset."""

import io
from collections.abc import Callable
from pathlib import Path

from torch_geometric.data import InMemoryDataset

from kgreason.data import KnowledgeGraph
from kgreason.datasets.catalog import BENCHMARKS
from kgreason.datasets.download import cache_folder, fetch, read_members
from kgreason.datasets.path_scores import PathScores
from kgreason.errors import InputError, unknown_name
from kgreason.io.columns import Shape
from kgreason.io.files import parse_table
from kgreason.io.options import ReadOptions
from kgreason.io.parts import gather_facts
from kgreason.io.rules import parse_rules
from kgreason.io.text import StrPath, clean_name, decode, filled_lines, read_text
from kgreason.logic import Rule


class Benchmark(InMemoryDataset):
    """One of `BENCHMARKS`. Its only item is the `KnowledgeGraph`, with its names and splits.

    PyG's `download` and `process` steps are not used: they trust any file that exists, and keep
    their results as pickles.

    Args:
        root: the cache. The default is `KGREASON_HOME`, or else the platform's usual place.
        transform: applied to the graph at each access.
        pre_transform: applied to the graph once.
    """

    def __init__(
        self,
        name: str,
        root: StrPath | None = None,
        transform: Callable[[KnowledgeGraph], KnowledgeGraph] | None = None,
        pre_transform: Callable[[KnowledgeGraph], KnowledgeGraph] | None = None,
    ) -> None:
        if name not in BENCHMARKS:
            raise unknown_name("benchmark", name, BENCHMARKS)
        self.name = name
        self.spec = BENCHMARKS[name]
        self._cache = (cache_folder() if root is None else Path(root).expanduser()).absolute()
        super().__init__(str(self._cache), transform, pre_transform)
        graph = self._read_graph()
        self.data = graph if pre_transform is None else pre_transform(graph)

    @property
    def num_relations(self) -> int:
        return self._data.num_relations

    def statistics(self) -> dict[str, float]:
        """The figures of the papers' tables of datasets.

        Entities and relations are counted over all splits. An entity's degree is the number of
        training facts that it starts or ends.
        """
        graph = self._data
        entities = graph.num_entities + len(graph.unseen_entities)
        return {
            "entities": entities,
            "relations": graph.num_relations + len(graph.unseen_relations),
            "train": graph.num_edges,
            "valid": len(graph.valid_triples),
            "test": len(graph.test_triples),
            "mean_degree": round(2 * graph.num_edges / entities, 2),
            "max_degree": int(graph.edge_index.flatten().bincount().max()),
            "rules": len(self.rules()) if self.spec.has_rules else 0,
        }

    def print_summary(self, fmt: str = "psql") -> None:
        """Prints `statistics`. PyG's `fmt` has no effect."""
        print(self)

    def rules(self) -> list[Rule]:
        """The rules that were published with the benchmark."""
        if self.spec.rules_file is None:
            others = ", ".join(name for name, spec in BENCHMARKS.items() if spec.has_rules)
            raise InputError(f"{self.name} has no published rules; these have: {others}")
        text = read_text(fetch(self.spec.rules_file, self._cache))
        return parse_rules(text, f"the published rules of {self.name}")

    def path_scores(self) -> PathScores:
        """How convincing the benchmark's reasoning paths were rated."""
        if (member := self.spec.path_scores_member) is None:
            raise InputError(f"{self.name} has no path scores")
        ((content, source),) = self._read(member)
        return PathScores.parse(decode(content, source).text, source)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"

    def __str__(self) -> str:
        figures = (f"  {key:<12}{value:>9,}" for key, value in self.statistics().items())
        return "\n".join([repr(self), *figures])

    def _read(self, *files: str) -> list[tuple[bytes, str]]:
        """The content of each of `files`, and what messages call it."""
        location = self.spec.location
        if location.endswith((".tar.gz", ".zip")):
            members = [self.spec.prefix + file for file in files]
            contents = read_members(fetch(location, self._cache), members)
        else:
            contents = [fetch(f"{location}/{file}", self._cache).read_bytes() for file in files]
        return [(data, f"{self.name}/{file}") for data, file in zip(contents, files, strict=True)]

    def _read_graph(self) -> KnowledgeGraph:
        files = self._read("train.txt", "valid.txt", "test.txt")
        tables = (parse_table(io.BytesIO(x), name, Shape(), ReadOptions()) for x, name in files)
        train, valid, test = (set(gather_facts(table, Shape()).true) for table in tables)
        types: dict[str, str] = {}
        if self.spec.types_file is not None:
            entities = {name for head, _, tail in train for name in (head, tail)}
            for _, line in filled_lines(read_text(fetch(self.spec.types_file, self._cache))):
                kind, *names = line.split()
                types |= dict.fromkeys(entities.intersection(names), kind)
        # The splits of Countries overlap. Validation gives way, so that the test set stays whole.
        graph = KnowledgeGraph.from_triples(train, valid - train - test, test, types=types)
        return graph.replace(labels=self._labels(graph.entity_names + graph.unseen_entities))

    def _labels(self, names: list[str]) -> dict[str, str]:
        if self.spec.labels_file is None:
            return {}
        lines = fetch(self.spec.labels_file, self._cache).read_text("utf-8").strip().split("\n")
        texts = dict(line.split("\t", 1) for line in lines)
        end = "," if self.spec.labels_have_glosses else "\n"
        return {name: clean_name(texts[name].partition(end)[0]) for name in names if name in texts}


def load_benchmark(name: str) -> KnowledgeGraph:
    """The graph of one of `BENCHMARKS`, downloaded if it is not in the cache."""
    return Benchmark(name)[0]
