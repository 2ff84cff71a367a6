"""A graph of papers to time things on, and its files. No default was chosen with it in view."""

import gzip
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd

FACTS_OF_A_PAPER = 8.5


def papers(facts: int, seed: int = 0) -> pd.DataFrame:
    """About so many `facts`, shuffled. Topics form clusters, and venues and countries are hubs."""
    rng, size = np.random.default_rng(seed), round(facts / FACTS_OF_A_PAPER)
    paper, author, lab = np.arange(size), np.arange(size // 2), np.arange(size // 50 + 1)
    topics = size // 100 + 1

    def near(ids: np.ndarray, count: int) -> np.ndarray:
        """For each of `ids`, one of `count` ids with the same topic, where low ones are popular."""
        return ids % topics + topics * (count // topics * rng.random(len(ids)) ** 2).astype(int)

    citing, written = paper.repeat(4), paper.repeat(2)
    parts = [
        ("paper", citing, "cites", "paper", near(citing, size)),
        ("paper", written, "written_by", "author", near(written, len(author))),
        ("paper", paper, "about", "topic", paper % topics),
        (
            "paper",
            paper,
            "appeared_in",
            "venue",
            (paper % topics + rng.integers(2, size=size)) % 20,
        ),
        ("author", author, "works_at", "lab", near(author, len(lab))),
        ("author", author[::2], "advised_by", "author", near(author[::2], len(author))),
        ("author", author[::2], "lives_in", "country", author[::2] % topics % 7),
        ("lab", lab, "located_in", "country", lab % topics % 7),
    ]
    frame = pd.concat(
        pd.DataFrame({"head": _named(kind, ids), "relation": name, "tail": _named(*tail)})
        for kind, ids, name, *tail in parts
    )
    frame = frame[frame["head"] != frame["tail"]].drop_duplicates()
    return frame.sample(frac=1, random_state=seed, ignore_index=True)


def write_tsv(frame: pd.DataFrame, path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    frame.to_csv(path, sep="\t", header=False, index=False)
    return path


def in_every_form(frame: pd.DataFrame, folder: Path) -> dict[str, Path]:
    """The same facts as each kind of file that kgreason reads."""
    import pyoxigraph as rdf

    def written(name: str, pattern: str, top: str = "") -> Path:
        rows = map(pattern.format, *(frame[column].tolist() for column in frame))
        (folder / name).write_bytes((top + "".join(rows)).encode())
        return folder / name

    files = {
        "TSV": write_tsv(frame, folder / "facts.tsv"),
        "TSV, accents and capitals": written("accents.tsv", "É{}\t{}\tÉ{}\n"),
        "TSV, gzip": folder / "facts.gz",
        "CSV, semicolons": written(
            "facts.csv", "{};{};{}\r\n", "Papers;;\r\nhead;relation;tail\r\n"
        ),
        "Parquet": folder / "facts.parquet",
        "Excel": folder / "facts.xlsx",
        "OpenDocument": _opendocument(frame, folder / "facts.ods"),
        "Prolog": written("facts.pl", "{1}({0},{2}).\n"),
        "OpenKE": _openke(frame, folder / "openke"),
        "N-Triples": written("facts.nt", "<urn:x:{}> <urn:x:{}> <urn:x:{}> .\n"),
        "Turtle": written("facts.ttl", "x:{} x:{} x:{} .\n", "@prefix x: <urn:x:> .\n"),
        "JSON-LD": folder / "facts.jsonld",
        "RDF/XML": folder / "facts.rdf",
    }
    files["TSV, gzip"].write_bytes(gzip.compress(files["TSV"].read_bytes(), 1))
    frame.to_parquet(files["Parquet"])
    frame.to_excel(files["Excel"], index=False)
    for form in ("JSON-LD", "RDF/XML"):
        rdf.serialize(rdf.parse(path=files["N-Triples"]), files[form])
    return files


def _named(kind: str, ids: np.ndarray) -> list[str]:
    return [f"{kind}_{number}" for number in ids.tolist()]


def _opendocument(frame: pd.DataFrame, path: Path) -> Path:
    space = "urn:oasis:names:tc:opendocument:xmlns:{}:1.0".format
    row = f"<table-row>{'<table-cell><t:p>{}</t:p></table-cell>' * 3}</table-row>"
    rows = row.format(*frame) + "".join(map(row.format, *(frame[x].tolist() for x in frame)))
    content = f'<table xmlns="{space("table")}" xmlns:t="{space("text")}">{rows}</table>'
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("content.xml", content)
    return path


def _openke(frame: pd.DataFrame, folder: Path) -> Path:
    ends, entities = pd.factorize(pd.concat([frame["head"], frame["tail"]]))
    relation, relations = pd.factorize(frame["relation"])
    tables = {
        "entity": [entities, range(len(entities))],
        "relation": [relations, range(len(relations))],
        "train": [*ends.reshape(2, -1), relation],
    }
    for name, columns in tables.items():
        path = write_tsv(pd.DataFrame(dict(enumerate(columns))), folder / f"{name}2id.txt")
        path.write_text(f"{len(columns[0])}\n{path.read_text()}")
    return folder
