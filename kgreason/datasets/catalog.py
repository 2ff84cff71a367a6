"""The benchmarks: their published sizes, and the files that hold them."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType

from kgreason.datasets.sources import BIMR, CONVE, DISTILLATION, GRAIL, GROUNDERS


@dataclass(frozen=True)
class BenchmarkSpec:
    """What is known of a benchmark before any download.

    Attributes:
        num_entities, num_relations: over all splits.
        split_sizes: the published numbers of training, validation and test facts.
        location: the folder or the archive that holds the three splits.
        prefix: where the files are inside that archive.
        rules_file, types_file: the published rules and entity types, if there are any.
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
        ),
        "fb15k-237": BenchmarkSpec(
            "General knowledge from Freebase",
            14_541,
            237,
            (272_115, 17_535, 20_466),
            f"{CONVE}/FB15k-237.tar.gz",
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
        "wn18rr-v1": BenchmarkSpec(
            "Inductive WN18RR: the training graph",
            2_746,
            9,
            (5_410, 630, 638),
            f"{GRAIL}/data/WN18RR_v1",
        ),
        "wn18rr-v1-ind": BenchmarkSpec(
            "Inductive WN18RR: the new entities",
            922,
            8,
            (1_618, 185, 188),
            f"{GRAIL}/data/WN18RR_v1_ind",
        ),
        "fb15k-237-v1": BenchmarkSpec(
            "Inductive FB15k-237: the training graph",
            1_594,
            180,
            (4_245, 489, 492),
            f"{GRAIL}/data/fb237_v1",
        ),
        "fb15k-237-v1-ind": BenchmarkSpec(
            "Inductive FB15k-237: the new entities",
            1_093,
            142,
            (1_993, 206, 205),
            f"{GRAIL}/data/fb237_v1_ind",
        ),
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
