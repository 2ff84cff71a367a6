import bz2
import gzip

import pytest

from kgreason.errors import InputError
from kgreason.io import clean_name, read_triples

FACTS = [("José Núñez", "father", "Zoë"), ("007", "knows", "NA"), ("null", "knows", "7")]
TSV = "".join("\t".join(fact) + "\n" for fact in FACTS)
HEADER = "head\trelation\ttail\n"

SAME_FACTS = {
    "plain": TSV,
    "no final newline": TSV.rstrip(),
    "crlf": TSV.replace("\n", "\r\n"),
    "cr": TSV.replace("\n", "\r"),
    "empty rows": "\n" + TSV.replace("\n", "\n\t\t\n \n"),
    "stray spaces": TSV.replace("\t", " \t\xa0"),
    "trailing tabs": TSV.replace("\n", "\t\t\n"),
    "decomposed accents": TSV.replace("é", "e\u0301"),
    "gzip": gzip.compress(TSV.encode(), mtime=0),
    "bzip2": bz2.compress(TSV.encode()),
    "invisible spaces": TSV.replace("\t", "\u200b\t\u202f"),
    "utf-8 with a mark": (HEADER + TSV).encode("utf-8-sig"),
    "utf-16": (HEADER + TSV).encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + TSV).encode("utf-16-be"),
    "windows-1252": TSV.encode("cp1252"),
    "title": "Our family, as of May\t\t\n\n" + HEADER + TSV,
    "joined files": "".join(f"\ufeff{HEADER}{line}\n" for line in TSV.splitlines()),
    "other order": "\tTarget\tSOURCE\tnote\t Predicate\n"
    + "".join(f"{i}\t{t}\t{h}\t\t{r}\n" for i, (h, r, t) in enumerate(FACTS)),
    "source as provenance": "source\tsubject\tpredicate\tobject\n"
    + "".join(f"web\t{line}\n" for line in TSV.splitlines()),
    "own labels": "entity1\trelation\tentity2\n" + TSV,
    "id labels": "head_id,relation_id,tail_id\n" + TSV.replace("\t", ","),
    "all quoted": "".join(
        '"' + line.replace("\t", '"\t"') + '"\n' for line in (HEADER + TSV).splitlines()
    ),
    "all quoted, with spaces": "".join(
        '"' + line.replace("\t", '" "') + '"\n' for line in (HEADER + TSV).splitlines()
    ),
    "a title with quotes": '"Our" family\n\n' + TSV.replace("\t", ";"),
    "commas": TSV.replace("\t", ", "),
    "semicolons": "sep=;\n" + (HEADER + TSV).replace("\t", ";"),
    "spaces": '"José Núñez"  father Zoë\n 007 knows   NA \nnull knows 7',
    "prolog": "% a, b, c\n:- dynamic knows/2.\nfather('José Núñez', Zoë). /* x\ny */\n"
    'knows(007,NA). knows(\n  "null",\n  7). % end',
}


@pytest.mark.parametrize("form", SAME_FACTS)
def test_every_form_gives_the_same_facts(write, form):
    assert read_triples(write(SAME_FACTS[form])) == FACTS


@pytest.mark.parametrize(
    ("text", "facts"),
    [
        ('"a\tr\tb\nc\tr\td"\n', [('"a', "r", "b"), ("c", "r", 'd"')]),
        ('"Lee, Jo",says,"a ""b"""\n', [("Lee, Jo", "says", 'a "b"')]),
        ("Lee, Jo;aunt;Ito, Bo\n", [("Lee, Jo", "aunt", "Ito, Bo")]),
        ("a,b\tr\tc,d\n", [("a,b", "r", "c,d")]),
        ("a\u2028b\tr\tc\x0cd\n", [("a\u2028b", "r", "c\x0cd")]),
        ("f(a,b).\tr\t[1]\n", [("f(a,b).", "r", "[1]")]),
        ("Nice(FR),near,Genoa(IT)\n", [("Nice(FR)", "near", "Genoa(IT)")]),
        ("<a>\t<r>\t<b>\n#c\tr\td\n", [("<a>", "<r>", "<b>"), ("#c", "r", "d")]),
        ("1\t2\t3\n4\t2\t5\n", [("1", "2", "3"), ("4", "2", "5")]),
        ("a\trelation\tb\nb\trelation\tc\n", [("a", "relation", "b"), ("b", "relation", "c")]),
        ("ǅ×¬\t§±\t東ÿ¤\n", [("ǅ×¬", "§±", "東ÿ¤")]),
        ("/a/b.c('it''s 5%','x\\\\y\\x41\\').", [("it's 5%", "/a/b.c", "x\\yA")]),
        ('head,relation,tail,note\na,r,b,"two\nlines"\n', [("a", "r", "b")]),
    ],
)
def test_names_are_kept_as_written(write, text, facts):
    assert read_triples(write(text)) == facts


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a\tr\tb\n\nc\tr\n", "line 3: expected 3 columns separated by tabs, found 2"),
        ("a\tr\tb\t0.9\n", "line 1: .*found 4.*need a header"),
        ("head\trelation\tnote\ttail\tyear\na\tr\tb\t1999\n", "line 2: expected 5 columns"),
        ("a\tr\tb\nc\t \td\n", "line 2: the relation is empty"),
        ("Jo Lee,Bo Ito\n", "line 1: expected 3 columns separated by commas, found 2"),
        ('a,r,b\n"c,r,d\ne,r,f\n', "line 2: a quote is misplaced or not closed"),
        ('a,r,b\n"c,r,d\ne",r,f\n', "line 2: the head has a quote that is not closed"),
        ("a\tr\tb\n" + HEADER, "line 1: a row comes before the header on line 2"),
        ("source,target,type\na,b,r\n", "line 1: the header .* has no column 'relation'"),
        ("head,relation,tail,object\na,r,b,c\n", "line 1: .*more than one column for the tail"),
        ("r(a,b).\nr(c,d)\nr(e,f).\n", r"line 2: expected '\.' at the end of the fact"),
        ("r(a,b,c).\n", r"line 1: expected '\)' after the second argument"),
        ("r(a,b).\nmale(a).\n", "line 2: expected ',' between the two arguments"),
        ("r(a,b).\nr('a,b).\n", "line 2: expected a name"),
        ("r(a,b).\nr(' ',b).\n", "line 2: a name is empty"),
        ("r('C:\\data',b).\n", "line 1: unknown escape"),
        ("r(a,b).\nq(X,Y) :- r(X,Y).\n", "line 2: this is a rule"),
        ("", "the file is empty"),
        ("\ufeff \n\n", "the file is empty"),
        (HEADER, "holds no facts"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "not text"),
        (gzip.compress(TSV.encode(), mtime=0)[:-9], "gzip file is damaged"),
        (b"PK\x03\x04\x14\0", "workbook"),
        (b"PAR1\x15\x04", "Parquet"),
        (b"\xd0\xcf\x11\xe0", "old or encrypted workbook"),
        ("<!DOCTYPE html>\n<p>Not found</p>", "looks like HTML"),
        ('<?xml version="1.0" encoding="utf-8"?>\n', "no valid RDF/XML"),
        ('["a", "r", "b"]\n', "looks like JSON"),
        ('{"h": "a", "r": "r", "t": "b"}\n', "looks like JSON"),
        ("(a, r, b)\n", "list of tuples"),
        ("2\n0 1 0\n1 2 0\n", "OpenKE"),
    ],
)
def test_a_fault_is_named_with_its_file(write, text, message):
    path = write(text)
    with pytest.raises(InputError, match=message) as error:
        read_triples(path)
    assert str(error.value).startswith(str(path))


def test_a_file_that_cannot_be_opened(tmp_path):
    with pytest.raises(InputError, match=r"absent\.tsv: cannot be read: No such file"):
        read_triples(tmp_path / "absent.tsv")
    with pytest.raises(InputError, match="cannot be read"):
        read_triples(tmp_path)


def test_a_message_is_short_and_holds_no_control_codes(write):
    with pytest.raises(InputError) as error:
        read_triples(write("a\tr\tb\n\x1b[2J\t" + "x" * 200_000))
    assert str(error.value).isprintable()
    assert len(str(error.value)) < 400


def test_columns_in_another_order_are_noticed_once_there_are_enough_rows(write, caplog):
    rows = [f"a{i}\tb{i}\tknows\n" for i in range(100)]
    assert len(read_triples(write("".join(rows[:20])))) == 20
    with pytest.raises(InputError, match="relation column has 100 distinct values in 100 rows"):
        read_triples(write("".join(rows)))
    assert len(read_triples(write("head\ttail\trelation\n" + "".join(rows)))) == 100
    assert not caplog.text

    read_triples(write("".join(f"a{i % 31}\tb{i % 29}\tr{i % 3}\n" for i in range(200))))
    assert "29 distinct values in 200 rows, and another column only 3" in caplog.text


@pytest.mark.parametrize(
    ("content", "note"),
    [
        ("Zoë\tr\tb\n".encode("cp1252"), "read as Windows-1252"),
        ('"a"\t"r"\t"b"\n', "names keep their quotes"),
        ("from\trelation\tto\na\tr\tb\n", "is taken for a header"),
    ],
)
def test_a_doubtful_reading_is_reported(write, caplog, content, note):
    assert len(read_triples(write(content))) == 1
    assert note in caplog.text


def test_clean_name():
    assert clean_name("\xa0Jose\u0301  K \t") == "José  K"


@pytest.mark.parametrize("row", ["#a r b", "#a\tr\tb"])
def test_an_opening_comment_is_no_fact(tmp_path, row):
    (path := tmp_path / "facts.txt").write_text(f"# my graph\n{row}\n")
    assert read_triples(path) == [("#a", "r", "b")]
