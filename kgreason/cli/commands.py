"""The commands. Each imports what it needs, so that `--help` does not wait for torch."""

import json
import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from kgreason.cli import text
from kgreason.errors import InputError, unknown_name

logger = logging.getLogger(__name__)

app = Typer(
    help="Predicts the missing facts of a knowledge graph and proves each answer.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Graph = Annotated[
    str,
    Argument(metavar="GRAPH", help="A benchmark, a file of triples, or a train/valid/test folder."),
]
Folder = Annotated[Path, Argument(metavar="DIR", help="A saved reasoner.")]
Seed = Annotated[int | None, Option(metavar="N", help="The random seed.  [default: 0]")]
Device = Annotated[str | None, Option(metavar="D", help="cpu, cuda or cuda:N.  [default: cpu]")]
Config = Annotated[Path | None, Option(metavar="FILE", help="Settings, in TOML.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
TailOnly = Annotated[bool, Option("--tail-only", help="Rank tails alone, not both directions.")]
OtherGraph = Annotated[
    str | None, Option("--graph", metavar="GRAPH", help="Reason from this graph's facts instead.")
]


@app.command()
def demo(
    out: Annotated[Path | None, Option(metavar="DIR", help="Also save the reasoner.")] = None,
    seed: Seed = None,
    device: Device = None,
) -> None:
    """Run the whole job on a generated family graph, with no download."""
    from kgreason import pipeline

    if out is not None:
        pipeline.check_destination(out)
    reasoner = pipeline.fit(seed=seed, device=device)
    if out is not None:
        reasoner.save(out)
    print(text.format_metrics(reasoner.evaluate()))
    print("\nThree questions whose answers were held out of the graph:")
    held_out = reasoner.graph.named(reasoner.graph.test_triples)
    for wanted in ("aunt", "grandfather", "sister"):
        head = next(head for head, relation, _ in held_out if relation == wanted)
        answers = reasoner.ask(head, wanted, top=2)
        print("\n" + text.format_answers((head, wanted, None), answers, "nothing can be proved"))


@app.command()
def fit(
    graph: Graph,
    out: Annotated[Path, Option(metavar="DIR", help="Where to save the reasoner.")],
    model: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="With proofs: g-rcbm (the default), c-rcbm, i-dcr, r-cbm. "
            "With paths: sce, multi-hop, pt-mh, minerva. "
            "Without: complex, rotate, distmult, transe, expressive, conve.",
        ),
    ] = None,
    teacher: Annotated[
        str | None,
        Option(
            metavar="NAME_OR_DIR",
            help="An embedding model, or a saved one.  [default: complex; conve for a walker]",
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
    config: Config = None,
    tail_only: TailOnly = False,
    as_json: Json = False,
) -> None:
    """Train a reasoner, save it and print its metrics."""
    from kgreason import pipeline

    pipeline.check_destination(out)
    reasoner = pipeline.fit(
        graph,
        model=model,
        teacher=teacher,
        rules=rules,
        preset=preset,
        seed=seed,
        device=device,
        config=config,
    )
    if graph.startswith("countries-") and not tail_only:
        logger.info("figures for Countries are usually for tails alone: see --tail-only")
    held_out = len(reasoner.graph.valid_triples) + len(reasoner.graph.test_triples)
    metrics = reasoner.evaluate(tail_only=tail_only) if held_out else None
    reasoner.save(out)
    logger.info("saved %s in %s", reasoner.name, out)
    if metrics is None:
        logger.warning("no fact could be held out, so there are no metrics")
    else:
        print(json.dumps(metrics.to_json()) if as_json else text.format_metrics(metrics))


@app.command()
def predict(
    folder: Folder,
    head: Annotated[str | None, Option(metavar="H", help="Ask for the tails of H.")] = None,
    relation: Annotated[str | None, Option(metavar="R", help="The relation.")] = None,
    tail: Annotated[
        str | None, Option(metavar="T", help="Ask for the heads of T; with --head, for one triple.")
    ] = None,
    queries: Annotated[
        Path | None, Option(metavar="FILE", help="One query a line, with ? for the unknown.")
    ] = None,
    top: Annotated[int, Option(metavar="K", min=1, help="Answers for each query.")] = 10,
    proofs: Annotated[int, Option(metavar="N", min=0, help="Proofs for each answer.")] = 1,
    fallback: Annotated[
        bool, Option("--fallback", help="Add the teacher's guesses, which have no proof.")
    ] = False,
    draw: Annotated[
        Path | None, Option(metavar="FILE", help="Draw the best proof as .png, .svg or .pdf.")
    ] = None,
    graph: OtherGraph = None,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Print ranked new answers with their proofs."""
    if queries is not None and (head, relation, tail, draw) != (None,) * 4:
        raise InputError("--queries goes without --head, --relation, --tail and --draw")
    if queries is None and (relation is None or (head is None and tail is None)):
        raise InputError("give --relation with --head or --tail, or give --queries")
    if draw is not None and proofs == 0:
        raise InputError("--draw needs a proof, so it goes without --proofs 0")
    from kgreason import io, pipeline

    if draw is not None:
        from kgreason import viz

        viz.drawing_format(draw)
    asked = [(head, relation or "", tail)] if queries is None else io.read_queries(queries)
    reasoner = pipeline.load(folder, device=device or "cpu")
    reasoner = reasoner if graph is None else reasoner.with_graph(graph)
    results = reasoner.ask_all(asked, top=top, proofs=proofs, fallback=fallback)
    for number, (query, result) in enumerate(zip(asked, results, strict=True), start=1):
        answers, error = ([], str(result)) if isinstance(result, InputError) else (result, None)
        if error and queries is None:
            raise InputError(error)
        if error:
            logger.warning("%s, query %d: %s", queries, number, error)
        if as_json:
            line = {"query": query, "answers": [answer.to_json() for answer in answers]}
            print(json.dumps(line | ({"error": error} if error else {})))
        else:
            if_none = "no new answer" + " can be proved" * reasoner.model.gives_proofs
            print("\n" * (number > 1) + text.format_answers(query, answers, error or if_none))
        if draw is not None:
            if not (answers and answers[0].proofs):
                raise InputError("there is no proof to draw")
            viz.draw_proof(answers[0].proofs[0], draw)


@app.command()
def evaluate(
    folder: Folder,
    file: Annotated[
        Path | None,
        Argument(metavar="[FILE]", help="Triples to score instead of the held-out ones."),
    ] = None,
    tail_only: TailOnly = False,
    relations: Annotated[
        str | None, Option(metavar="KIND", help="Only the 1-to-1 or the 1-to-n relations.")
    ] = None,
    interpretability: Annotated[
        bool, Option("--interpretability", help="Add PR, LI and GI, by held-out rule precision.")
    ] = False,
    graph: OtherGraph = None,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Print the metrics on held-out triples."""
    from kgreason import pipeline

    reasoner = pipeline.load(folder, device=device or "cpu")
    reasoner = reasoner if graph is None else reasoner.with_graph(graph)
    extra = (
        reasoner.interpretability(file, relations=relations).figures() if interpretability else {}
    )
    metrics = reasoner.evaluate(file, tail_only=tail_only, relations=relations)
    print(json.dumps(metrics.to_json() | extra) if as_json else text.format_metrics(metrics))
    if extra and not as_json:
        figures = ", ".join(f"{name.upper()} {value:.4f}" for name, value in extra.items())
        print(f"{figures} (tails only, scored by each path's rule's precision on held-out facts)")


@app.command()
def mine(
    graph: Graph,
    out: Annotated[Path, Option(metavar="FILE", help="Where to write the rules.")],
    max_length: Annotated[
        int | None, Option(metavar="N", help="The most body atoms, 1 to 3.  [default: by density]")
    ] = None,
    seed: Seed = None,
    device: Device = None,
    config: Config = None,
) -> None:
    """Mine rules, and write them with their support and confidence."""
    from kgreason import io, pipeline

    io.check_rule_destination(out)
    found = pipeline.mine(graph, seed=seed, device=device, config=config, max_length=max_length)
    io.write_mined_rules(found, out)
    print(f"{len(found)} rules in {text.inert(str(out))}")


@app.command()
def rules(
    folder: Folder,
    relation: Annotated[
        str | None, Option(metavar="R", help="Only the rules that prove R.")
    ] = None,
    top: Annotated[int | None, Option(metavar="K", min=1, help="Only the K most trusted.")] = None,
    as_json: Json = False,
) -> None:
    """List a model's rules, most trusted first, with what it learned about each."""
    from kgreason import pipeline

    reasoner = pipeline.load(folder)
    if relation is not None and relation not in reasoner.graph.relation_names:
        raise unknown_name("relation", relation, reasoner.graph.relation_names)
    listed = [entry for entry in reasoner.rules() if relation in (None, entry[0].head.relation)]
    listed.sort(key=lambda entry: [*entry[1].values(), entry[0].weight or 0], reverse=True)
    if as_json:
        for rule, learned in listed[:top]:
            print(json.dumps(rule.to_json() | {"learned": learned}))
    else:
        print(text.format_rules(listed[:top]))


@app.command()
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
