// Tables of numbers: an array's elements, a fold's members, and a claim beside the truth.

function made(tag, text, parent, className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text, className }));
}

const cellsOf = (grid) => grid.rows.map((row) => row.split(" "));
const numberIn = (text) => Number(text.replaceAll("−", "-"));

// With `truth`, the cells that differ from it are marked.
function writeGrid(parent, heading, grid, truth) {
  if (!grid) return;
  const section = made("div", "", parent);
  made("h3", heading, section);
  const table = made("table", "", made("div", "", section, "grid"));
  const cells = cellsOf(grid);
  const right = truth && cellsOf(truth);
  const largest = Math.max(...cells.flat().map((text) => Math.abs(numberIn(text)) || 0)) || 1;
  cells.forEach((row, i) => {
    const line = table.insertRow();
    row.forEach((text, j) => {
      const cell = made("td", text, line, right && right[i]?.[j] !== text ? "wrong" : "");
      const share = numberIn(text) / largest || 0;
      cell.style.background = `rgb(var(--${share < 0 ? "negative" : "positive"}) / ${0.5 * Math.abs(share)})`;
    });
  });
  made("p", grid.note, section, "note");
}

function writeComparison(parent, finding) {
  const pair = made("div", "", parent, "pair");
  writeGrid(pair, "claimed", finding.claimed, finding.true);
  writeGrid(pair, "true", finding.true);
}

const definitionOf = (node) => (node.formula ? `${node.name} = ${node.formula}` : node.name);

function writeSheet(nodes, fold, choose) {
  const sheet = byId("numbers");
  sheet.replaceChildren();
  if (fold) made("h2", fold, sheet);
  if (nodes.length > 1 && nodes.every((node) => !node.value?.note)) {
    const table = made("table", "", sheet, "members");
    const head = table.insertRow();
    for (const heading of nodes[0].value ? ["", "value", "gradient"] : []) made("th", heading, head);
    for (const node of nodes) {
      const row = table.insertRow();
      for (const text of [definitionOf(node), node.value?.rows[0], node.gradient?.rows[0]]) made("td", text ?? "", row);
      row.onclick = () => choose(node);
    }
  } else {
    for (const node of nodes) {
      made("h2", definitionOf(node), sheet);
      writeGrid(sheet, "value", node.value);
      writeGrid(sheet, "gradient", node.gradient);
    }
  }
  byId("sheet").hidden = false;
  byId("sheet").scrollTo(0, 0);
}
