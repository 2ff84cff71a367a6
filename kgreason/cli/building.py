"""The commands that make or change a reasoner, or its rules."""

import json
import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from kgreason.cli import text
from kgreason.cli.arguments import (
    Columns,
    Config,
    Delimiter,
    Device,
    Folder,
    Graph,
    Json,
    Labels,
    Memory,
    Seed,
    Sheet,
    TailOnly,
    Types,
    open_reasoner,
    reading,
)
from kgreason.defaults import MEMORY_GIB

logger = logging.getLogger(__name__)


def demo(
    out: Annotated[Path | None, Option(metavar="DIR", help="Also save the reasoner.")] = None,
    seed: Seed = None,
    device: Device = None,
    memory: Memory = MEMORY_GIB,
) -> None:
    """Run the whole job on a generated family graph, with no download."""
    from kgreason import pipeline

    reasoner = pipeline.fit(seed=seed, device=device, out=out)
    print(text.format_metrics(reasoner.evaluate()))
    print("\nThree questions whose answers were held out of the graph:")
    held_out = reasoner.graph.named(reasoner.graph.test_triples)
    for wanted in ("aunt", "grandfather", "sister"):
        head = next(head for head, relation, _ in held_out if relation == wanted)
        answers = reasoner.ask(head, wanted, top=2)
        print("\n" + text.format_answers((head, wanted, None), answers, "nothing can be proved"))


def fit(
    graph: Graph,
    out: Annotated[Path, Option(metavar="DIR", help="Where to save the reasoner.")],
    model: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="With proofs: additive (the default), g-rcbm, c-rcbm, i-dcr, r-cbm. "
            "With paths: sce, multi-hop, pt-mh, minerva. "
            "Without: complex, rotate, distmult, transe, expressive, conve.",
        ),
    ] = None,
    teacher: Annotated[
        str | None,
        Option(
            metavar="NAME_OR_DIR",
            help="An embedding model, a saved one, or none.  [default: complex]",
        ),
    ] = None,
    rules: Annotated[
        str | None, Option(metavar="FILE", help="A rule file, 'published' or 'mined'.")
    ] = None,
    preset: Annotated[
        str | None, Option(metavar="NAME", help="paper, paper-teacher or paper-student.")
    ] = None,
    seed: Seed = None,
    device: Device = None,
    memory: Memory = MEMORY_GIB,
    config: Config = None,
    resume: Annotated[bool, Option("--resume", help="Go on from the checkpoints in DIR.")] = False,
    columns: Columns = None,
    delimiter: Delimiter = None,
    sheet: Sheet = None,
    labels: Labels = None,
    types: Types = None,
    tail_only: TailOnly = False,
    as_json: Json = False,
) -> None:
    """Train a reasoner, save it and print its metrics."""
    from kgreason import pipeline

    reasoner = pipeline.fit(
        graph,
        model=model,
        teacher=teacher,
        rules=rules,
        preset=preset,
        seed=seed,
        device=device,
        config=config,
        reading=reading(
            columns=columns, delimiter=delimiter, sheet=sheet, labels=labels, types=types
        ),
        out=out,
        resume=resume,
    )
    logger.info("saved %s in %s", reasoner.name, out)
    if graph.startswith("countries-") and not tail_only:
        logger.info("figures for Countries are usually for tails alone: see --tail-only")
    if len(reasoner.graph.valid_triples) + len(reasoner.graph.test_triples) == 0:
        logger.warning("no fact could be held out, so there are no metrics")
    else:
        metrics = reasoner.evaluate(tail_only=tail_only)
        print(json.dumps(metrics.to_json()) if as_json else text.format_metrics(metrics))


def add(
    folder: Folder,
    file: Annotated[str, Argument(metavar="FILE", help="The new facts.")],
    columns: Columns = None,
    delimiter: Delimiter = None,
    sheet: Sheet = None,
    labels: Labels = None,
    types: Types = None,
) -> None:
    """Add facts and entities to a saved reasoner, with no training."""
    reasoner = open_reasoner(folder, None)
    before = reasoner.evidence.num_entities
    facts = reasoner.add(
        file, reading(columns=columns, delimiter=delimiter, sheet=sheet, labels=labels, types=types)
    )
    reasoner.save(folder)
    print(f"added {facts} facts and {reasoner.evidence.num_entities - before} entities")


def mine(
    graph: Graph,
    out: Annotated[Path, Option(metavar="FILE", help="Where to write the rules.")],
    max_length: Annotated[
        int | None, Option(metavar="N", help="The most body atoms, 1 to 5.  [default: by density]")
    ] = None,
    seed: Seed = None,
    device: Device = None,
    memory: Memory = MEMORY_GIB,
    config: Config = None,
    columns: Columns = None,
    delimiter: Delimiter = None,
    sheet: Sheet = None,
) -> None:
    """Mine rules, and write them with their support and confidence."""
    from kgreason import io, pipeline
    from kgreason.io.atomic import check_result
    from kgreason.pipeline.rule_sources import MINED_NOTE
    from kgreason.utils import processes

    check_result(out)
    data = pipeline.open_graph(graph, reading(columns=columns, delimiter=delimiter, sheet=sheet))
    found = pipeline.mine(data, seed=seed, device=device, config=config, max_length=max_length)
    if processes.rank() == 0:
        io.export_rules(found, out, data.labels, MINED_NOTE)
    print(f"{len(found)} rules in {text.inert(str(out))}")


def datasets() -> None:
    """List the benchmarks."""
    from kgreason.datasets import BENCHMARKS

    rows = [
        [
            name,
            *(f"{count:,}" for count in (spec.num_entities, spec.num_relations, *spec.split_sizes)),
            "yes" * spec.has_rules,
            spec.description,
        ]
        for name, spec in BENCHMARKS.items()
    ]
    header = ["name", "entities", "relations", "train", "valid", "test", "rules", "about"]
    print(text.table(header, rows, "<>>>>><<"))
