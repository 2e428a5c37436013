// Sorts, filters and draws the rows of an audit. Text from packages only ever goes into textContent.
const { rows, findings, culprits } = JSON.parse(document.getElementById("data").textContent);
const PAGE = 200;
const MOST_CULPRITS = 30;
const RANK = { failed: 0, unchecked: 1, passed: 2 };
const view = { column: "status", descending: false, culprit: null, shown: PAGE };
const collator = new Intl.Collator("en", { numeric: true });
const byId = (id) => document.getElementById(id);

rows.forEach((row, position) => {
  row.position = position;
  row.words = [row.name, row.version, row.group, row.change, row.why].join(" ").toLowerCase();
});

function add(parent, tag, text = "", className = "") {
  const element = parent.appendChild(document.createElement(tag));
  element.textContent = text;
  element.className = className;
  return element;
}

function compare(first, second) {
  const { column } = view;
  const order = column === "status" ? RANK[first.status] - RANK[second.status] : collator.compare(first[column], second[column]);
  return (view.descending ? -order : order) || first.position - second.position;
}

function matchingRows() {
  const words = byId("filter").value.toLowerCase().split(/\s+/);
  const status = byId("status").value;
  return rows
    .filter((row) => !status || row.status === status)
    .filter((row) => view.culprit === null || row.culprits.includes(view.culprit))
    .filter((row) => words.every((word) => row.words.includes(word)))
    .sort(compare);
}

function drawRows() {
  const matching = matchingRows();
  const body = byId("rows");
  body.replaceChildren();
  for (const row of matching.slice(0, view.shown)) {
    const line = add(body, "tr");
    add(add(line, "td"), "a", row.name).href = `#package-${row.position}`;
    add(line, "td", row.version);
    add(line, "td", row.group);
    add(add(line, "td"), "span", row.status, `badge ${row.status}`);
    add(line, "td", row.change);
    add(line, "td", row.why.slice(0, 300));
  }
  byId("count").textContent = `${Math.min(view.shown, matching.length)} of ${matching.length} shown`;
  byId("more").hidden = matching.length <= view.shown;
}

function drawFromTheTop() {
  view.shown = PAGE;
  drawRows();
}

function drawCulprits(most) {
  const list = byId("culprits");
  list.replaceChildren();
  culprits.slice(0, most).forEach((heading, number) => {
    const button = add(add(list, "li"), "button", heading);
    button.setAttribute("aria-pressed", view.culprit === number);
    button.onclick = () => {
      view.culprit = view.culprit === number ? null : number;
      drawCulprits(most);
      drawFromTheTop();
    };
  });
  if (culprits.length > most) {
    add(add(list, "li"), "button", `and ${culprits.length - most} more`).onclick = () => drawCulprits(culprits.length);
  }
}

function drawLinkedPackage() {
  const row = rows[location.hash.replace("#package-", "")];
  const panel = byId("package");
  panel.replaceChildren();
  panel.hidden = !row?.name;
  if (panel.hidden) return;
  add(panel, "h2", `${row.name} ${row.version} on ${row.group}: ${row.status}`);
  if (!row.findings.length) add(panel, "pre", row.why || "No findings.");
  for (const finding of row.findings.map((position) => findings[position])) {
    const heading = add(panel, "h3");
    add(heading, "span", finding.severity, `badge ${finding.severity}`);
    heading.append(` ${finding.rule}`);
    add(panel, "pre", finding.text);
  }
  panel.scrollIntoView();
}

for (const button of document.querySelectorAll("th button")) {
  button.onclick = () => {
    view.descending = view.column === button.value && !view.descending;
    view.column = button.value;
    document.querySelectorAll("th").forEach((heading) => heading.removeAttribute("aria-sort"));
    button.parentElement.setAttribute("aria-sort", view.descending ? "descending" : "ascending");
    drawFromTheTop();
  };
}
byId("filter").oninput = byId("status").onchange = drawFromTheTop;
byId("more").onclick = () => {
  view.shown += 5 * PAGE;
  drawRows();
};
addEventListener("hashchange", drawLinkedPackage);
drawCulprits(MOST_CULPRITS);
drawRows();
drawLinkedPackage();
