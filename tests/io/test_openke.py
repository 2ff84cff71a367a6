import pytest

from kgreason.errors import InputError
from kgreason.io import read_graph, read_triples


@pytest.fixture
def folder(write, tmp_path):
    write("3\nNew York\t2\n007\t0\n7 1\n", "entity2id.txt")
    write("near\t0\nfar\t1", "Relation2id.TXT")
    write("2\r\n0 1 1\r\n2\t0\t0\r\n", "train2id.txt")
    write("1\n1 2 0\n", "test2id.txt")
    write("0\n", "valid2id.txt")
    return tmp_path


def test_ids_become_names(folder):
    graph = read_graph(folder)
    assert graph.named(graph.triples) == [("007", "far", "7"), ("New York", "near", "007")]
    assert graph.named(graph.test_triples) == [("7", "near", "New York")]
    assert read_triples(folder / "test2id.txt") == [("7", "near", "New York")]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("train2id.txt", "2\n0 1 0\n0 3 0\n", "line 3: entity id 3 is out of range"),
        ("train2id.txt", "1\n-1 1 0\n", "line 2: entity id -1 is out of range"),
        ("test2id.txt", "1\n0 1 99999999999999999999\n", "relation id 99999999999999999999 is"),
        ("train2id.txt", "3\n0 1 0\n", "line 1: the count is 3, but 1 rows follow"),
        ("train2id.txt", "2\n0 1 0\n0 1\n", "line 3: expected the ids"),
        ("entity2id.txt", "a\t0\nb\t0\n", "line 2: the id 0 has two names"),
        ("entity2id.txt", "a\t0\na\t1\n", "line 2: 'a' has two ids"),
        ("entity2id.txt", "a\t0\nb\n", "line 2: expected a name and its id"),
    ],
)
def test_a_fault_is_named(folder, write, name, text, message):
    write(text, name)
    with pytest.raises(InputError, match=message):
        read_graph(folder)
