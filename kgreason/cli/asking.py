"""The commands that question a saved reasoner."""

import json
import logging
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from kgreason import io, viz
from kgreason.cli import text
from kgreason.cli.arguments import (
    Arithmetic,
    Columns,
    Delimiter,
    Device,
    Folder,
    Force,
    Json,
    Memory,
    OtherGraph,
    OwnModel,
    Proofs,
    RuleForm,
    RuleFormat,
    Sheet,
    TailOnly,
    open_reasoner,
    reading,
)
from kgreason.display import counted
from kgreason.errors import InputError
from kgreason.io.atomic import check_result

logger = logging.getLogger(__name__)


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
    proofs: Proofs = 1,
    arithmetic: Arithmetic = False,
    fallback: Annotated[
        bool, Option("--fallback", help="Add guesses, which have no proof.")
    ] = False,
    draw: Annotated[
        Path | None, Option(metavar="FILE", help="Draw the best proof as .png, .svg or .pdf.")
    ] = None,
    force: Force = False,
    graph: OtherGraph = None,
    columns: Columns = None,
    delimiter: Delimiter = None,
    sheet: Sheet = None,
    model: OwnModel = None,
    device: Device = None,
    memory: Memory = None,
    as_json: Json = False,
) -> None:
    """Print ranked new answers with their proofs."""
    if queries is not None and (head, relation, tail, draw) != (None,) * 4:
        raise InputError("--queries goes without --head, --relation, --tail and --draw")
    if queries is None and (relation is None or (head is None and tail is None)):
        raise InputError("give --relation with --head or --tail, or give --queries")
    if draw is not None and proofs == 0:
        raise InputError("--draw needs a proof, so it goes without --proofs 0")
    if draw is not None:
        check_result(draw, force=force)
    options = reading(columns=columns, delimiter=delimiter, sheet=sheet)
    if draw is not None:
        viz.drawing_format(draw)
    asked = [(head, relation or "", tail)] if queries is None else io.read_queries(queries, options)
    reasoner = open_reasoner(folder, model, device, graph, options)
    reasons = not (as_json or arithmetic)
    results = reasoner.ask_all(asked, top=top, proofs=proofs, fallback=fallback, reasons=reasons)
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
            viz.draw_proof(answers[0].proofs[0].labelled(reasoner.labels), draw, force=force)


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
    faithfulness: Annotated[
        bool, Option("--faithfulness", help="Add whether the proofs are the real reasons.")
    ] = False,
    calibration: Annotated[
        bool, Option("--calibration", help="Add the calibration error of suggestions.")
    ] = False,
    graph: OtherGraph = None,
    columns: Columns = None,
    delimiter: Delimiter = None,
    sheet: Sheet = None,
    model: OwnModel = None,
    device: Device = None,
    memory: Memory = None,
    as_json: Json = False,
) -> None:
    """Print the metrics on held-out triples."""
    options = reading(columns=columns, delimiter=delimiter, sheet=sheet)
    reasoner = open_reasoner(folder, model, device, graph, options)
    facts = None if file is None else io.read_triples(file, options)
    metrics = reasoner.evaluate(facts, tail_only=tail_only, relations=relations)
    figures, lines = metrics.to_json(), [text.format_metrics(metrics)]
    if interpretability:
        figures |= (extra := reasoner.interpretability(facts, relations=relations).figures())
        listed = ", ".join(f"{name.upper()} {value:.4f}" for name, value in extra.items())
        lines.append(
            f"{listed} (tails only, scored by each path's rule's precision on held-out facts)"
        )
    if faithfulness:
        figures["faithfulness"] = reasoner.faithfulness(facts, relations=relations).figures()
        lines.append(text.format_faithfulness(figures["faithfulness"]))
    if calibration:
        figures["ece"] = reasoner.reliability(facts, relations=relations).error
        lines.append(
            f"ECE {figures['ece']:.4f} (suggestions, as if these facts were missing; ten bins)"
        )
    print(json.dumps(figures) if as_json else "\n".join(lines))


def rules(
    folder: Folder,
    relation: Annotated[
        str | None, Option(metavar="R", help="Only the rules that prove R.")
    ] = None,
    top: Annotated[int | None, Option(metavar="K", min=1, help="Only the K most trusted.")] = None,
    struck: Annotated[bool, Option("--struck", help="List the struck rules instead.")] = False,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Write them to edit, and to give to fit --rules.")
    ] = None,
    form: RuleForm = RuleFormat.prolog,
    force: Force = False,
    model: OwnModel = None,
    as_json: Json = False,
) -> None:
    """List a model's rules, most trusted first, with what it learned about each."""
    if out is not None and as_json:
        raise InputError("--out writes a rule file, so it goes without --json")
    if out is None and form != RuleFormat.prolog:
        raise InputError("--format is the form of a rule file, so it goes with --out")
    if out is not None:
        check_result(out, force=force)
    reasoner = open_reasoner(folder, model)
    if struck:
        wanted = [x for x in reasoner.struck if relation in (None, x.head.relation)]
        listed = [(rule, dict[str, float]()) for rule in wanted[:top]]
    else:
        listed = reasoner.rules(relation)[:top]
    if out is not None:
        found = [rule for rule, _ in listed]
        if form == RuleFormat.datalog:  # An engine has only the file, and no training.
            found = [replace(rule, weight=own.get("gate", rule.weight)) for rule, own in listed]
        written = io.export_rules(found, out, reasoner.labels, form=form.value, force=force)
        print(f"{counted(written, 'rule')} in {text.inert(str(out))}")
    elif as_json:
        for rule, learned in listed:
            print(json.dumps(rule.to_json() | {"learned": learned}))
    else:
        print(text.format_rules([(rule.labelled(reasoner.labels), x) for rule, x in listed]))
