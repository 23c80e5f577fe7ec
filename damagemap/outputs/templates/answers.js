// One building at a time, or a group that looks alike. The answers are kept in this browser, and
// saved as the sheet's CSV.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const storageKey = `damagemap ${data.key}`;
const answers = JSON.parse(localStorage.getItem(storageKey) ?? "{}");
const buttons = [...document.querySelectorAll("[data-answer]")];
const OTHER = { yes: "no", no: "yes" };
const TAPS = ["", "differs", "unsure"];
let position = 0;
let isInView = false;

function cellOf(pictures) {
  const cell = document.createElement(data.group > 1 ? "button" : "div");
  cell.dataset.tap = "";
  for (const [name, src] of pictures) {
    const caption = Object.assign(document.createElement("figcaption"), { textContent: name });
    const figure = cell.appendChild(document.createElement("figure"));
    figure.append(Object.assign(new Image(), { src, alt: name }), caption);
  }
  cell.onclick = () => {
    if (data.group > 1) cell.dataset.tap = TAPS[(TAPS.indexOf(cell.dataset.tap) + 1) % TAPS.length];
  };
  return cell;
}

async function show(wanted) {
  position = Math.max(0, Math.min(wanted, data.rows.length - 1));
  position -= position % data.group;
  const [shown, [id]] = [position, data.rows[position]];
  const count = Object.keys(answers).length;
  const isDone = count === data.rows.length;
  isInView = false;
  delete byId("pair").dataset.building;
  byId("progress").textContent = `${count} / ${data.rows.length}`;
  [byId("question").hidden, byId("done").hidden] = [isDone, !isDone];
  byId("save").className = isDone ? "due" : "";
  for (const button of buttons)
    button.ariaPressed = data.group === 1 && button.dataset.answer === answers[id];
  byId("pair").replaceChildren(...data.pictures.slice(shown, shown + data.group).map(cellOf));
  await Promise.all([...byId("pair").querySelectorAll("img")].map((image) => image.decode()));
  if (shown !== position) return;
  isInView = true;
  byId("pair").dataset.building = id;
}

function answer(word) {
  if (!isInView) return;
  // Another tab may have answered meanwhile.
  Object.assign(answers, JSON.parse(localStorage.getItem(storageKey) ?? "{}"));
  for (const [index, { dataset }] of [...byId("pair").children].entries()) {
    const said = { differs: OTHER[word], unsure: "unsure" }[dataset.tap];
    answers[data.rows[position + index][0]] = said ?? word;
  }
  localStorage.setItem(storageKey, JSON.stringify(answers));
  show(position + data.group);
}

function save() {
  // A spreadsheet would take a name that starts with = or the like as a formula.
  const name = byId("by").value.replace(/^[\s=+@-]+/, "");
  const by = `"${name.replaceAll('"', '""')}"`;
  const lines = data.rows.map((row) => [...row, answers[row[0]] ?? "", by, data.sheet].join(","));
  const text = ["building_id,latitude,longitude,answer,by,sheet", ...lines, ""].join("\r\n");
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  const download = `${data.sheet.replace(" ", "-")}-answers.csv`;
  Object.assign(document.createElement("a"), { href, download }).click();
}

for (const button of buttons) button.onclick = () => answer(button.dataset.answer);
byId("back").onclick = () => show(position - data.group);
byId("forward").onclick = () => show(position + data.group);
byId("save").onclick = save;
document.onkeydown = ({ key, repeat, ctrlKey, metaKey, altKey, target }) => {
  if (repeat || ctrlKey || metaKey || altKey || target.id === "by") return;
  const moves = { z: "back", arrowleft: "back", arrowright: "forward" };
  const name = key.toLowerCase();
  (byId(moves[name]) ?? buttons.find((button) => button.dataset.key === name))?.click();
};
show(data.rows.findIndex(([id]) => !answers[id]));
