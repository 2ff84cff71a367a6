import pytest

from kgreason.errors import InputError
from kgreason.io import ReadOptions, read_graph, read_triples

FACTS = [("Zoë", "tante", "Léa"), ("Léa", "mère", "007")]
OWN_LABELS = "Ma famille;;;\n\nNo;Vers;De qui;Lien\n1;Léa;Zoë;tante\n2;007;Léa;mère\n"
TAIL_FIRST = "Zoë,Léa,tante\nLéa,007,mère\n"
PLAIN = "Zoë,tante,Léa\nLéa,mère,007\n"
REVERSED = "Léa,tante,Zoë\n007,mère,Léa\n"


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        (OWN_LABELS, "De qui,Lien,Vers"),
        (OWN_LABELS, " de qui ; LIEN ; vers"),
        (OWN_LABELS, "relation=Lien, head=De qui, tail=Vers"),
        (OWN_LABELS, ["De qui", "Lien", "Vers"]),
        *((TAIL_FIRST, x) for x in ["1,3,2", "1 3 2", "A,C,B", "htr", "s,o,p", (1, 3, 2)]),
        (TAIL_FIRST, "head,tail,relation"),
        ("head,tail,relation\n" + TAIL_FIRST, "head,tail,relation"),
        ("head,tail,relation\n" + TAIL_FIRST, "head,relation,tail"),
        ("head,tail,relation\n" + TAIL_FIRST, "1,3,2"),
        ("source,target,type\n" + TAIL_FIRST, "source,type,target"),
        ("source,target,type\n" + TAIL_FIRST, "head,tail,relation"),
        ("from,to,kind\n" + TAIL_FIRST, "1,3,2"),
        ("head_id,tail_id,relation_id\n" + TAIL_FIRST, None),
        ("subject,predicate,object\n" + REVERSED, "object,predicate,subject"),
        ("tail,relation,head\n" + REVERSED, "tail,relation,head"),
        ("1,Zoë,tante,Léa,x\n2,Léa,mère,007,\n", "2,3,4"),
        ("1,Zoë,tante,Léa,x\n2,Léa,mère,007,\n", "id,head,relation,tail,note"),
        ("Ma famille\n" + PLAIN, "1,2,3"),
        ("Ma famille,,\n" + PLAIN, None),
        ("Ma famille\nPersonne,Relation,Autre\n" + PLAIN, None),
        (PLAIN.replace(",", "|"), None),
    ],
)
def test_what_a_user_would_type_finds_the_columns(write, text, columns):
    assert read_triples(write(text), ReadOptions(columns=columns)) == FACTS


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (OWN_LABELS, {}, "line 3: .*--columns"),
        (OWN_LABELS, {"columns": "De qui,Liens,Vers"}, "no column 'liens' among 'No, Vers"),
        ("from,to,type\n" + TAIL_FIRST, {}, "line 1: .*not in the usual order; use --columns"),
        ("Ma famille\n" + PLAIN, {}, "line 1: .*if this is a title, use --columns"),
        ("a,b,b,c\n1,2,3,4\n", {"columns": "a,b,c"}, "several columns are called 'b'"),
        (PLAIN, {"columns": "1,2"}, "three different"),
        (PLAIN, {"columns": "0,1,2"}, "start at 1"),
        (PLAIN, {"columns": "1,2,9"}, "line 1: expected 9 columns"),
        (PLAIN.replace(",", "~"), {}, "line 1: .*--delimiter"),
        (PLAIN, {"delimiter": "::"}, "--delimiter '::'"),
    ],
)
def test_an_ambiguity_names_its_cause_and_its_flag(write, text, options, message):
    with pytest.raises(InputError, match=message):
        read_triples(write(text), ReadOptions(**options))


@pytest.mark.parametrize(("mark", "typed"), [("~", "~"), ("\t", "\\t"), ("\t", "Tab"), (" ", " ")])
def test_a_given_delimiter_wins(write, mark, typed):
    path = write(mark.join(["[a,b", "r;s", "c,d]"]))
    assert read_triples(path, ReadOptions(delimiter=typed)) == [("[a,b", "r;s", "c,d]")]


def test_a_header_in_unknown_words_is_kept_and_reported(write, caplog):
    path = write("Von;Beziehung;Nach\n" + "".join(f"a{i};r;a{i + 1}\n" for i in range(12)))
    assert len(read_triples(path)) == 13
    assert "if it is a header, use --columns 'Von,Beziehung,Nach'" in caplog.text
    assert len(read_triples(path, ReadOptions(columns="Von,Beziehung,Nach"))) == 12


def test_a_stated_order_settles_a_relation_column_of_distinct_values(write):
    path = write("".join(f"a\tr{i}\tb\n" for i in range(100)))
    with pytest.raises(InputError, match="--columns"):
        read_graph(path)
    assert read_graph(path, ReadOptions(columns="1,2,3")).num_relations == 100


def test_a_flag_that_does_not_apply_is_reported(write, caplog):
    read_graph(write(PLAIN), ReadOptions(sheet=2))
    assert "--sheet does not apply" in caplog.text
