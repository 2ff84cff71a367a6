"""The commands that make or change a reasoner, or its rules."""

import json
import logging
from pathlib import Path
from typing import Annotated

from typer import Option

from kgreason import io, pipeline
from kgreason.cli import text
from kgreason.cli.arguments import (
    Columns,
    Config,
    Delimiter,
    Device,
    Force,
    Graph,
    Json,
    Labels,
    Memory,
    RuleForm,
    RuleFormat,
    Seed,
    Sheet,
    TailOnly,
    Types,
    name_or_class,
    reading,
)
from kgreason.cli.startup import import_library
from kgreason.display import counted
from kgreason.io.atomic import check_result

logger = logging.getLogger(__name__)


def demo(
    out: Annotated[Path | None, Option(metavar="DIR", help="Also save the reasoner.")] = None,
    force: Force = False,
    seed: Seed = None,
    device: Device = None,
    memory: Memory = None,
) -> None:
    """Run the whole job on a generated family graph, with no download."""
    import_library()
    reasoner = pipeline.fit(seed=seed, device=device, out=out, force=force)
    print(text.format_metrics(reasoner.evaluate()))
    print("\nThree questions whose answers were held out of the graph:")
    held_out = reasoner.graph.named(reasoner.graph.test_triples)
    for wanted in ("aunt", "grandfather", "sister"):
        head = next(head for head, relation, _ in held_out if relation == wanted)
        answers = reasoner.ask(head, wanted, top=2, reasons=True)
        print("\n" + text.format_answers((head, wanted, None), answers, "nothing can be proved"))


def fit(
    graph: Graph,
    out: Annotated[Path, Option(metavar="DIR", help="Where to save the reasoner.")],
    model: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="paths, nbfnet, another name that `kgreason models` lists, "
            "or package.module:Class.  [default: paths]",
        ),
    ] = None,
    teacher: Annotated[
        str | None,
        Option(
            metavar="NAME_OR_DIR",
            help="An embedding model, paths, a saved one of these, or none.  "
            "[default: the model's choice]",
        ),
    ] = None,
    rules: Annotated[
        str | None, Option(metavar="FILE", help="A rule file, 'published' or 'mined'.")
    ] = None,
    max_rules: Annotated[
        int | None, Option(metavar="N", min=1, help="Distil the teacher into at most N rules.")
    ] = None,
    negatives: Annotated[
        Path | None, Option(metavar="FILE", help="Facts that are known to be false.")
    ] = None,
    preset: Annotated[str | None, Option(metavar="NAME", help="A named group of settings.")] = None,
    time: Annotated[
        float | None, Option(metavar="SECONDS", help="Train for about this long.")
    ] = None,
    seed: Seed = None,
    device: Device = None,
    memory: Memory = None,
    config: Config = None,
    resume: Annotated[bool, Option("--resume", help="Go on from the checkpoints in DIR.")] = False,
    force: Force = False,
    columns: Columns = None,
    delimiter: Delimiter = None,
    sheet: Sheet = None,
    labels: Labels = None,
    types: Types = None,
    tail_only: TailOnly = False,
    as_json: Json = False,
) -> None:
    """Train a reasoner, save it and print its metrics."""
    import_library()
    reasoner = pipeline.fit(
        graph,
        model=name_or_class(model),
        teacher=name_or_class(teacher),
        rules=rules,
        max_rules=max_rules,
        negatives=negatives,
        preset=preset,
        time=time,
        seed=seed,
        device=device,
        config=config,
        reading=reading(
            columns=columns, delimiter=delimiter, sheet=sheet, labels=labels, types=types
        ),
        out=out,
        resume=resume,
        force=force,
    )
    logger.info("saved %s in %s", reasoner.name, out)
    if graph.startswith("countries-") and not tail_only:
        logger.info("figures for Countries are usually for tails alone: see --tail-only")
    if len(reasoner.graph.valid_triples) + len(reasoner.graph.test_triples) == 0:
        logger.warning("no fact could be held out, so there are no metrics")
    else:
        metrics = reasoner.evaluate(tail_only=tail_only)
        print(json.dumps(metrics.to_json()) if as_json else text.format_metrics(metrics))


def mine(
    graph: Graph,
    out: Annotated[Path, Option(metavar="FILE", help="Where to write the rules.")],
    form: RuleForm = RuleFormat.prolog,
    force: Force = False,
    max_length: Annotated[
        int | None, Option(metavar="N", help="The most body atoms, 1 to 5.  [default: by density]")
    ] = None,
    seed: Seed = None,
    device: Device = None,
    memory: Memory = None,
    config: Config = None,
    columns: Columns = None,
    delimiter: Delimiter = None,
    sheet: Sheet = None,
) -> None:
    """Mine rules, and write them with their support and confidence."""
    check_result(out, force=force)
    import_library()
    from kgreason.pipeline.rule_sources import MINED_NOTE
    from kgreason.utils import processes

    data = pipeline.open_graph(graph, reading(columns=columns, delimiter=delimiter, sheet=sheet))
    found = pipeline.mine(data, seed=seed, device=device, config=config, max_length=max_length)
    if processes.rank() == 0:
        written = io.export_rules(found, out, data.labels, MINED_NOTE, form=form.value, force=force)
        print(f"{counted(written, 'rule')} in {text.inert(str(out))}")


def models() -> None:
    """List the models and the presets."""
    import_library()
    from kgreason.models.registry import DEFAULT_MODELS, MODELS, PRESETS

    rows = [
        [
            name + " (the default)" * (name == DEFAULT_MODELS[0]),
            f"[{model.cls.section}]",
            ", ".join(model.cls.takes),
            (model.layer or model.cls).__name__,
        ]
        for name, model in MODELS.items()
    ]
    print(text.table(["name", "settings", "takes", "class"], rows, "<<<<"))
    print(f"\npresets: {', '.join(PRESETS)}")


def datasets() -> None:
    """List the benchmarks."""
    import_library()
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
