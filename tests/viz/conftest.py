import shutil

import pytest

from kgreason.pipeline import Reasoner


@pytest.fixture(scope="session")
def odd_names():
    """Each with the text that a page must show for it."""
    plain = [
        '<img src="x.png" onerror="document.title=1">',
        "</script><script>document.title=1</script>",
        "<!--<script>",
        r"$\frac{a}{b}$ &amp; {{7*7}}",
        "محمد بن عبد الله",
        "山田太郎",
        "Zoë Ångström",
    ]
    return {name: name for name in plain} | {
        "a\x1b[31m\x00\n\u202eb": r"a\x1b[31m\x00\n\u202eb",
        "w" * 5000 + "end": "w" * 79 + "…" + "w" * 37 + "end",
    }


@pytest.fixture(scope="session")
def odd_reasoner(reasoner, odd_names):
    """Every entity and relation has an odd label, which a number makes its own."""
    graph, odd = reasoner.graph, list(odd_names)
    names = graph.relation_names + graph.entity_names
    labels = {name: odd[n % len(odd)] + f" {n}" * (n >= len(odd)) for n, name in enumerate(names)}
    record = reasoner.history, reasoner.teacher_history, reasoner.calibration
    return Reasoner(graph.replace(labels=labels), reasoner.model, *record)


@pytest.fixture(scope="module")
def browser():
    driver = pytest.importorskip("playwright.sync_api")
    found = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
    if found is None:
        pytest.skip("needs a browser: put chromium on the PATH")
    with driver.sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
        yield playwright.chromium.launch(executable_path=found, args=flags)


@pytest.fixture
def visit(browser):
    """Opens a file. The test fails if the page asks for anything else, or reports an error."""
    context, events = browser.new_context(offline=True), []

    def visit(file):
        page, address = context.new_page(), file.as_uri()
        page.on(
            "request",
            lambda request: (
                request.url.startswith((address, "data:")) or events.append(request.url)
            ),
        )
        page.on("console", lambda message: events.append(message.text))
        page.on("pageerror", events.append)
        page.goto(address)
        return page

    yield visit
    context.close()
    assert events == []
