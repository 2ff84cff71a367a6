"use strict";
// Searches the suggestions and the rules, and saves decisions. Names only ever become text nodes.
const byId = (id) => document.getElementById(id);
const data = (id) => JSON.parse(byId(id).textContent);
const fold = (text) => text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").toLowerCase();
const words = (input) => [...new Set(fold(input.value).match(/\S+/g))];
const count = (value, digits = 0) =>
  value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

function startSheet() {
  // `rows` has each fact's names as CSV cells, which are safe in a spreadsheet already.
  const { header, rows, searchable } = data("sheet-data"), form = byId("sheet");
  const cards = [...form.children], search = byId("fact-search"), texts = searchable.map(fold);
  const decisions = () => [...new FormData(form).values()];
  let saved = decisions().map(() => "").join();

  function update() {
    const wanted = words(search), made = decisions();
    cards.forEach((card, i) => { card.hidden = !wanted.every((word) => texts[i].includes(word)); });
    const many = (decision) => count(made.filter((one) => one === decision).length);
    byId("sheet-count").textContent = `${count(cards.filter((card) => !card.hidden).length)} of `
      + `${count(cards.length)} shown, ${many("accept")} accepted, ${many("reject")} rejected`;
  }

  byId("sheet-save").addEventListener("click", () => {
    const lines = decisions().map((decision, i) => `${rows[i]},"${decision}"\n`);
    // Without the byte-order mark, Excel would not read the file as UTF-8.
    const href = URL.createObjectURL(new Blob(["\ufeff", header, ...lines], { type: "text/csv" }));
    Object.assign(element("a"), { href, download: "decisions.csv" }).click();
    saved = decisions().join();
  });
  addEventListener("beforeunload", (event) => {
    if (decisions().join() !== saved) event.preventDefault();
  });
  for (const source of [form, search]) source.addEventListener("input", update);
  addEventListener("pageshow", update);
}

function startRules() {
  const { columns, page, terms, rules } = data("rule-data");
  const table = byId("rule-table"), search = byId("rule-search"), head = byId("rule-head");
  const previous = byId("rule-previous"), next = byId("rule-next"), firstTerm = columns.length + 1;
  const searchable = terms.map((term) => fold(term.slice(1).join("\n")));
  let sorted = rules, found = rules, start = 0;

  function term(id) {
    const [shown, , name] = terms[id];
    const made = element(name === undefined ? "var" : "bdi", "", shown);
    if (name !== undefined && name !== shown) made.title = name;
    return made;
  }

  function row(rule) {
    const sentence = element("td", ""), record = rule[columns.length];
    for (let i = firstTerm; i < rule.length; i += 3) {
      const relation = element("span", "kg-relation", term(rule[i + 1]));
      const clause = element("span", "kg-clause", term(rule[i]), " ", relation, " ", term(rule[i + 2]));
      if (i > firstTerm) clause.prepend(element("span", "kg-word", i > firstTerm + 3 ? "and" : "if"), " ");
      sentence.append(clause, " ");
    }
    const figures = columns.map(([title, digits, unit], i) => {
      const cell = element("td", "", rule[i] === null ? "–" : count(rule[i], digits) + unit);
      cell.dataset.title = title;
      return cell;
    });
    const cases = record ? `right in ${count(record[0])} of ${count(record[1])} cases` : "";
    return element("tr", "", sentence, element("td", "record", cases), ...figures);
  }

  function show(from) {
    start = from;
    const shown = found.slice(start, start + page), end = start + shown.length;
    table.tBodies[0].replaceChildren(...shown.map(row));
    const matching = found.length < rules.length ? ` that match, among ${count(rules.length)}` : "";
    byId("rule-count").textContent = found.length
      ? `${count(start + 1)}–${count(end)} of ${count(found.length)}${matching}`
      : "No rule matches.";
    previous.disabled = start === 0;
    next.disabled = end === found.length;
  }

  function filter() {
    const wanted = Number(head.value);
    found = head.value === "" ? sorted : sorted.filter((rule) => rule[firstTerm + 1] === wanted);
    // Each word is looked for once in each name, and not once in each rule.
    for (const word of words(search)) {
      const hit = searchable.map((text) => text.includes(word));
      found = found.filter((rule) => rule.some((id, i) => i >= firstTerm && hit[id]));
    }
    show(0);
  }

  const headers = table.querySelectorAll("th:not(.record)");
  headers.forEach((header, place) => header.addEventListener("click", () => {
    const i = place - 1, sign = header.ariaSort === "descending" ? 1 : -1;
    const order = (a, b) => (a[i] === null) - (b[i] === null) || sign * (a[i] - b[i]);
    headers.forEach((other) => other.removeAttribute("aria-sort"));
    header.ariaSort = place === 0 ? "other" : sign > 0 ? "ascending" : "descending";
    sorted = place === 0 ? rules : [...rules].sort(order);
    filter();
  }));

  const conclusions = [...new Set(rules.map((rule) => rule[firstTerm + 1]))];
  conclusions.sort((a, b) => terms[a][0].localeCompare(terms[b][0]));
  for (const id of conclusions) head.add(new Option(terms[id][0], id));

  for (const source of [search, head]) source.addEventListener("input", filter);
  previous.addEventListener("click", () => show(start - page));
  next.addEventListener("click", () => show(start + page));
  filter();
}

for (const control of document.querySelectorAll("[hidden]")) control.hidden = false;
if (byId("sheet")) startSheet();
if (byId("rule-table")) startRules();
