"""The benchmarks: their published sizes, and the files that hold them."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

from kgreason.datasets.sources import BIMR, CONVE, DISTILLATION, GRAIL, GROUNDERS, KG_BERT


@dataclass(frozen=True)
class BenchmarkSpec:
    """What is known of a benchmark before any download.

    Attributes:
        num_entities, num_relations: over all splits.
        split_sizes: the published numbers of training, validation and test facts.
        location: the folder or the archive that holds the three splits.
        prefix: where the files are inside that archive.
        rules_file, types_file: the published rules and entity types, if there are any.
        labels_file: a readable text for each entity, if there is one.
        labels_have_glosses: that text is a word, a comma and the word's definition.
        rules_define_task: the benchmark is meant to be solved with its published rules.
        path_scores_member: the file of the archive that rates reasoning paths, if there is one.
    """

    description: str
    num_entities: int
    num_relations: int
    split_sizes: tuple[int, int, int]
    location: str
    prefix: str = ""
    rules_file: str | None = None
    types_file: str | None = None
    labels_file: str | None = None
    labels_have_glosses: bool = False
    rules_define_task: bool = False
    path_scores_member: str | None = None

    @property
    def has_rules(self) -> bool:
        return self.rules_file is not None


def _countries(task: str, train_size: int, description: str) -> BenchmarkSpec:
    folder = f"{DISTILLATION}/experiments/data/countries_{task}"
    return BenchmarkSpec(
        description,
        271,
        4,
        (train_size, 24, 24),
        folder,
        rules_file=f"{folder}/rules.txt",
        types_file=f"{folder}/domain2constants.txt",
        rules_define_task=True,
    )


_LABELS: dict[str, dict[str, Any]] = {
    name: {"labels_file": f"{KG_BERT}/data/{name}/entity2text.txt", "labels_have_glosses": glosses}
    for name, glosses in (("WN18RR", True), ("FB15k-237", False))
}
# Entities, relations and the three splits.
_GRAIL_SIZES = {
    "WN18RR": {
        "v1": (2_746, 9, 5_410, 630, 638),
        "v1_ind": (922, 8, 1_618, 185, 188),
        "v2": (6_954, 10, 15_262, 1_838, 1_868),
        "v2_ind": (2_757, 10, 4_011, 411, 441),
        "v3": (12_078, 11, 25_901, 3_097, 3_152),
        "v3_ind": (5_084, 11, 6_327, 538, 605),
        "v4": (3_861, 9, 7_940, 934, 968),
        "v4_ind": (7_084, 9, 12_334, 1_394, 1_429),
    },
    "FB15k-237": {
        "v1": (1_594, 180, 4_245, 489, 492),
        "v1_ind": (1_093, 142, 1_993, 206, 205),
        "v2": (2_608, 200, 9_739, 1_166, 1_180),
        "v2_ind": (1_660, 172, 4_145, 469, 478),
        "v3": (3_668, 215, 17_986, 2_194, 2_214),
        "v3_ind": (2_501, 183, 7_406, 866, 865),
        "v4": (4_707, 219, 27_203, 3_352, 3_361),
        "v4_ind": (3_051, 200, 11_714, 1_416, 1_424),
    },
}


def _inductive(name: str, folder: str) -> dict[str, BenchmarkSpec]:
    return {
        f"{name.lower()}-{part.replace('_', '-')}": BenchmarkSpec(
            f"Inductive {name}: the {'new entities' if 'ind' in part else 'training graph'}",
            entities,
            relations,
            (train, valid, test),
            f"{GRAIL}/data/{folder}_{part}",
            **_LABELS[name],
        )
        for part, (entities, relations, train, valid, test) in _GRAIL_SIZES[name].items()
    }


_FAMILY = f"{GROUNDERS}/experiments/data/kinship_family"

BENCHMARKS: Mapping[str, BenchmarkSpec] = MappingProxyType(
    {
        "umls": BenchmarkSpec(
            "Biomedical concepts", 135, 46, (5_216, 652, 661), f"{CONVE}/umls.tar.gz"
        ),
        "kinship": BenchmarkSpec(
            "Alyawarra kinship terms", 104, 25, (8_544, 1_068, 1_074), f"{CONVE}/kinship.tar.gz"
        ),
        "nations": BenchmarkSpec(
            "Dealings between countries", 14, 55, (1_592, 199, 201), f"{CONVE}/nations.tar.gz"
        ),
        "wn18rr": BenchmarkSpec(
            "Word senses from WordNet",
            40_943,
            11,
            (86_835, 3_034, 3_134),
            f"{CONVE}/WN18RR.tar.gz",
            rules_file=f"{DISTILLATION}/experiments/data/wn18rr/rules.txt",
            **_LABELS["WN18RR"],
        ),
        "fb15k-237": BenchmarkSpec(
            "General knowledge from Freebase",
            14_541,
            237,
            (272_115, 17_535, 20_466),
            f"{CONVE}/FB15k-237.tar.gz",
            **_LABELS["FB15k-237"],
        ),
        "countries-s1": _countries("s1", 1_115, "A country's region, from its subregion"),
        "countries-s2": _countries("s2", 1_067, "A country's region, from its neighbours"),
        "countries-s3": _countries("s3", 983, "A country's region, from more distant ones"),
        "family": BenchmarkSpec(
            "Relatives in family trees",
            2_968,
            12,
            (19_845, 2_799, 5_626),
            _FAMILY,
            rules_file=f"{_FAMILY}/rules_amie.txt",
        ),
        **_inductive("WN18RR", "WN18RR"),
        **_inductive("FB15k-237", "fb237"),
        "wd15k": BenchmarkSpec(
            "Wikidata, with rated reasoning paths",
            15_812,
            179,
            (159_037, 8_727, 8_761),
            f"{BIMR}/WD15K.zip",
            prefix="WD15K/",
            path_scores_member="interpretability.txt",
        ),
    }
)
