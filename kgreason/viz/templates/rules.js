"use strict";
// Searches all rules, and puts one page of them in the table. Names only ever become text nodes.
const byId = (id) => document.getElementById(id);
const { columns, page, terms, rules } = JSON.parse(byId("rule-data").textContent);
const table = byId("rule-table"), search = byId("rule-search"), head = byId("rule-head");
const previous = byId("rule-previous"), next = byId("rule-next");
const firstTerm = columns.length;

const fold = (text) => text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").toLowerCase();
const searchable = terms.map((term) => fold(term.slice(1).join("\n")));
const count = (value, digits = 0) =>
  value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });

let found = rules, start = 0;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

function term(id) {
  const [shown, , name] = terms[id];
  const made = element(name === undefined ? "var" : "bdi", "", shown);
  if (name !== undefined && name !== shown) made.title = name;
  return made;
}

function row(rule) {
  const sentence = element("td", "");
  for (let i = firstTerm; i < rule.length; i += 3) {
    const relation = element("span", "kg-relation", term(rule[i + 1]));
    const clause = element("span", "kg-clause", term(rule[i]), " ", relation, " ", term(rule[i + 2]));
    if (i > firstTerm) clause.prepend(element("span", "kg-word", i > firstTerm + 3 ? "and" : "if"), " ");
    sentence.append(clause, " ");
  }
  const figures = columns.map(([digits, unit], i) =>
    element("td", "", rule[i] === null ? "–" : count(rule[i], digits) + unit));
  return element("tr", "", sentence, ...figures);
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
  found = head.value === "" ? rules : rules.filter((rule) => rule[firstTerm + 1] === wanted);
  // Each word is looked for once in each name, and not once in each rule.
  for (const word of new Set(fold(search.value).match(/\S+/g))) {
    const hit = searchable.map((text) => text.includes(word));
    found = found.filter((rule) => rule.some((id, i) => i >= firstTerm && hit[id]));
  }
  show(0);
}

const headers = [...table.tHead.rows[0].cells].slice(1);
headers.forEach((header, i) => header.addEventListener("click", () => {
  const ascending = header.getAttribute("aria-sort") === "descending", sign = ascending ? 1 : -1;
  headers.forEach((other) => other.removeAttribute("aria-sort"));
  header.setAttribute("aria-sort", ascending ? "ascending" : "descending");
  rules.sort((a, b) => (a[i] === null) - (b[i] === null) || sign * (a[i] - b[i]));
  filter();
}));

const conclusions = [...new Set(rules.map((rule) => rule[firstTerm + 1]))];
conclusions.sort((a, b) => terms[a][0].localeCompare(terms[b][0]));
for (const id of conclusions) head.add(new Option(terms[id][0], id));

search.addEventListener("input", filter);
head.addEventListener("change", filter);
previous.addEventListener("click", () => show(start - page));
next.addEventListener("click", () => show(start + page));
for (const control of [byId("rule-controls"), previous, next]) control.hidden = false;
filter();
