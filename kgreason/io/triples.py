"""Files of triples."""

import logging
import re

from kgreason.data import NamedTriple
from kgreason.errors import InputError
from kgreason.io.options import ReadOptions
from kgreason.io.prolog import looks_like_prolog, parse_facts
from kgreason.io.table import parse_table
from kgreason.io.text import StrPath, read_text

logger = logging.getLogger(__name__)

# A line of each of these could pass for three columns.
_OTHER_FORMS = {
    "RDF": r"@prefix\s|@base\s|(?i:prefix\s+\S*:|base)\s*<|(<\S*>|_:\S+)\s+<\S*>\s.*[.;,]\s*$",
    "XML or HTML": r"<\?xml|<rdf:RDF|(?i:<!doctype|<html)",
    "JSON": r"""[\[{] *(["'\[{][^\t\n]*)?$""",
    "a list of tuples": r"[(\[][^()\[\]\t\n]*,[^()\[\]\t\n]*[)\]],? *$",
    "an OpenKE file of ids": r"\d+\s*\n\d+[ \t]+\d+[ \t]+\d+\s*$",
}
_ENOUGH_TO_TELL = 100


def read_triples(path: StrPath, options: ReadOptions | None = None) -> list[NamedTriple]:
    """The facts of a file of delimited text or of Prolog, in order and with their repeats.

    Raises:
        InputError: the file is in another form, has a faulty line, or holds no facts.
    """
    return parse_triples(read_text(path), str(path))


def parse_triples(text: str, source: str) -> list[NamedTriple]:
    """As `read_triples`, for the text of a file that messages call `source`."""
    for form, start in _OTHER_FORMS.items():
        if re.match(rf"(?:\s+|#.*)*+(?:{start})", text, re.MULTILINE):
            raise InputError(
                f"{source}: this looks like {form}, which cannot be read; "
                "write each fact as a line of head, relation and tail, with tabs between them"
            )
    if looks_like_prolog(text):
        triples = list(parse_facts(text, source))
    else:
        triples = [triple for _, triple in parse_table(text, source)]
        _check_column_order(triples, source)
    if not triples:
        raise InputError(f"{source}: the file holds no facts")
    return triples


def _check_column_order(triples: list[NamedTriple], source: str) -> None:
    if len(triples) < _ENOUGH_TO_TELL:
        return
    heads, relations, tails = (len({triple[i] for triple in triples}) for i in range(3))
    found = f"{source}: the relation column has {relations} distinct values in {len(triples)} rows"
    advice = "if the order is not head, relation, tail, name the columns in a header"
    if relations > 0.9 * len(triples):
        raise InputError(f"{found}, so it hardly holds relations; {advice}")
    if relations > 4 * min(heads, tails) and 2 * relations > max(heads, tails):
        logger.warning("%s, and another column only %d; %s", found, min(heads, tails), advice)
