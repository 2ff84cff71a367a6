import csv
from dataclasses import replace

import pytest

from kgreason.io import read_triples
from kgreason.logic import Atom, Measures, Rule, Variable
from kgreason.pipeline import Suggestion
from kgreason.viz import write_report

RULES = "#rule-table tbody td:first-child"


@pytest.fixture(scope="module")
def report(odd_reasoner, tmp_path_factory):
    file = tmp_path_factory.mktemp("report") / "report.html"
    write_report(odd_reasoner, file, title="</title><b>Mine", progress=False)
    return file


def test_odd_names_stay_text(visit, report, odd_reasoner, odd_names):
    page = visit(report)
    assert page.title() == "</title><b>Mine · kgreason report"
    assert (page.locator("img:not(.chart)").count(), page.locator("script").count()) == (0, 3)
    assert set(odd_names.values()) <= set(page.locator(".relations bdi").all_text_contents())
    assert page.locator(".kg-card").count() == 20
    proved = {rule.head.relation for rule, _ in odd_reasoner.rules()}
    for name, label in odd_reasoner.labels.items():
        if name in proved and label in odd_names:
            page.select_option("#rule-head", label=odd_names[label])
            assert page.locator(RULES).first.text_content().startswith(f"X {odd_names[label]} Y if")
    assert page.locator("img:not(.chart)").count() == 0


def test_the_policy_stops_any_other_script(browser, report):
    page = browser.new_page()
    page.set_content(report.read_text("utf-8") + "<script>document.title = 'ran'</script>")
    assert page.title() != "ran"
    assert page.is_visible("#rule-search")


@pytest.mark.parametrize("width", [340, 390, 1280])
def test_nothing_sticks_out_of_the_page_or_its_card(visit, report, width):
    page = visit(report)
    page.set_viewport_size({"width": width, "height": 800})
    too_wide = "boxes => boxes.filter(box => box.scrollWidth > box.clientWidth).length"
    assert page.locator("html, .kg-card").evaluate_all(too_wide) == 0
    assert "kg-why" not in page.inner_text("body")


def test_the_search_takes_names_and_labels_in_any_case_and_without_accents(
    visit, report, odd_reasoner
):
    page = visit(report)
    rules = [{a.relation for a in (rule.head, *rule.body)} for rule, _ in odd_reasoner.rules()]
    grand = {"grandfather", "grandmother"}
    for words, expected in {
        "ANGSTROM grand": sum(
            bool(names & grand) and any("Zoë" in odd_reasoner.labels[name] for name in names)
            for names in rules
        ),
        "niece": sum("niece" in names for names in rules),
    }.items():
        page.fill("#rule-search", words)
        assert f" of {expected} that match, among {len(rules)}" in page.inner_text("#rule-count")
    page.fill("#rule-search", "(.*")
    assert (page.inner_text("#rule-count"), page.locator(RULES).count()) == ("No rule matches.", 0)


def test_the_first_page_of_rules_is_the_same_without_scripts(visit, browser, report):
    plain = browser.new_page(java_script_enabled=False)
    plain.goto(report.as_uri())
    cells = [page.locator("#rule-table td").all_text_contents() for page in (plain, visit(report))]
    assert len(cells[0]) == 20 * 6
    assert cells[0] == [cell.strip() for cell in cells[1]]
    assert not plain.is_visible("#rule-search")


def test_100_000_rules_are_searched_sorted_and_paged(visit, reasoner, tmp_path, monkeypatch):
    x, y = Variable("X"), Variable("Y")
    heads, bodies = ([Atom(x, f"{side}{n:03}", y) for n in range(400)] for side in "hb")
    rules = [
        (Rule(heads[n // 400], (bodies[n % 400],)), {"gate": 1 - n / 100_000})
        for n in range(100_000)
    ]
    monkeypatch.setattr(type(reasoner), "rules", lambda _: rules)
    write_report(reasoner, tmp_path / "report.html", top=1, progress=False)
    page = visit(tmp_path / "report.html")
    page.fill("#rule-search", "h249 b399")
    assert page.locator(RULES).all_inner_texts() == ["X h249 Y if X b399 Y"]
    page.fill("#rule-search", "b007")
    page.click("#rule-next")
    assert page.inner_text("#rule-count") == "21–40 of 250 that match, among 100,000"
    assert page.locator(RULES).first.inner_text() == "X h020 Y if X b007 Y"
    page.dblclick("th >> text=Gate")
    assert page.locator(RULES).first.inner_text() == "X h249 Y if X b007 Y"
    page.click("th >> text=Most trusted first")
    assert page.locator(RULES).first.inner_text() == "X h000 Y if X b007 Y"


def test_rules_keep_their_order_and_show_their_record(visit, reasoner, tmp_path, monkeypatch):
    rules = [
        (replace(rule, measures=Measures(412, 0.1, 412 / 450, 1)), {"a": a, "b": -1e-5})
        for (rule, _), a in zip(reasoner.rules(), [0.2, 0.7, 0.1], strict=False)
    ]
    monkeypatch.setattr(type(reasoner), "rules", lambda _: rules)
    write_report(reasoner, tmp_path / "report.html", top=1, progress=False)
    page = visit(tmp_path / "report.html")
    assert page.locator("#rule-table td:not(:first-child)").all_inner_texts() == [
        cell
        for a in ("0.200", "0.700", "0.100")
        for cell in ("right in 412 of 450 cases", "91.6%", a, "0.000")
    ]
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.locator(RULES).first.bounding_box()["width"] > 350


def test_the_page_follows_a_dark_theme_but_prints_light(visit, report):
    page = visit(report)
    for media, scheme, is_dark in (
        ("screen", "light", 0),
        ("screen", "dark", 1),
        ("print", "dark", 0),
    ):
        page.emulate_media(media=media, color_scheme=scheme)
        paper = page.evaluate("getComputedStyle(document.body).backgroundColor")
        assert (paper != "rgb(255, 255, 255)") == is_dark
    assert page.locator(".chart").evaluate_all("all => all.every(image => image.naturalWidth)")


def test_decisions_are_saved_as_a_sheet_that_reads_back(visit, reasoner, tmp_path, monkeypatch):
    facts = [("=1+1", "@r", 'say "a",\nb'), ("Zoë", "r", "</script>"), ("007", "r", "a\x1bb")]
    found = [Suggestion(fact, 0.5, [], {"007": "Bond"}, 1.0) for fact in facts]
    monkeypatch.setattr(type(reasoner), "suggest", lambda *_, **__: found)
    write_report(reasoner, tmp_path / "report.html", progress=False)
    page = visit(tmp_path / "report.html")
    page.locator(".kg-card").first.get_by_label("Accept").check()
    page.fill("#fact-search", "bond 007")
    assert page.locator(".kg-place:visible").all_inner_texts() == ["3."]
    page.locator(".kg-card:visible").get_by_label("Reject").check()
    assert page.inner_text("#sheet-count") == "1 of 3 shown, 1 accepted, 1 rejected"
    with page.expect_download() as download:
        page.click("#sheet-save")
    download.value.save_as(sheet := tmp_path / download.value.suggested_filename)
    with sheet.open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["head", "relation", "tail", "key", "decision"]
    assert [row[-1] for row in rows] == ["accept", "", "reject"]
    assert rows[0][:2] == ["'=1+1", "'@r"]
    assert rows[2][:3] == ["007", "r", "a_x001B_b"]
    assert read_triples(sheet) == facts[:2]
