import ast
from importlib import import_module
from pathlib import Path

import networkx as nx
import pytest

ROOT = Path(__file__).parents[1]


def imports():
    """Each module with each that it imports, also inside a function or for type checking."""
    files = {
        ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): file
        for file in ROOT.glob("kgreason/**/*.py")
    }
    for module, file in files.items():
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                origin = getattr(node, "module", None)
                for name in (f"{origin}.{x.name}" if origin else x.name for x in node.names):
                    if (target := name if name in files else origin) in files:
                        yield module, target


def test_no_modules_and_no_packages_import_each_other_in_a_circle():
    graph = nx.DiGraph(imports())
    assert graph.has_edge("kgreason.pipeline.fitting", "kgreason.pipeline.folder")
    for pair in list(graph.edges):
        ours, theirs = (module.split(".") for module in pair)
        shared = next((i for i, (a, b) in enumerate(zip(ours, theirs, strict=False)) if a != b), 0)
        if shared:  # The two siblings, modules or packages, that the import joins.
            graph.add_edge(*("/".join(parts[: shared + 1]) for parts in (ours, theirs)))
    assert next(nx.simple_cycles(graph), None) is None


@pytest.mark.parametrize("name", ["kgreason", "kgreason.io", "kgreason.pipeline", "kgreason.viz"])
def test_names_that_load_at_first_use_are_those_that_a_type_checker_sees(name):
    package, seen = import_module(name), {"__name__": name}
    exec(Path(package.__file__).read_text("utf-8").replace("if TYPE_CHECKING:", "if True:"), seen)
    assert all(getattr(package, own) is seen[own] for own in package.__all__)
    assert not hasattr(package, "Path")
    assert set(package.__all__) <= set(dir(package))  # For `help` and completion.
