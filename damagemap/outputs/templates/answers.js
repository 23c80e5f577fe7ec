// One building at a time. The answers are kept in this browser, and saved as the sheet's CSV.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const storageKey = `damagemap ${data.key}`;
const answers = JSON.parse(localStorage.getItem(storageKey) ?? "{}");
const buttons = [...document.querySelectorAll("[data-answer]")];
let position = 0;
let isInView = false;

async function show(wanted) {
  position = Math.max(0, Math.min(wanted, data.rows.length - 1));
  const [shown, [id]] = [position, data.rows[position]];
  const count = Object.keys(answers).length;
  const isDone = count === data.rows.length;
  isInView = false;
  delete byId("pair").dataset.building;
  byId("progress").textContent = `${count} of ${data.rows.length} answered`;
  byId("question").textContent = isDone
    ? "All are answered. Now save the answers."
    : `${position + 1}. Is the outlined building damaged?`;
  byId("save").className = isDone ? "due" : "";
  for (const button of buttons) button.ariaPressed = button.dataset.answer === answers[id];
  const figures = data.pictures[position].map(([name, src]) => {
    const figure = document.createElement("figure");
    const caption = Object.assign(document.createElement("figcaption"), { textContent: name });
    figure.append(Object.assign(new Image(), { src, alt: `The building: ${name}` }), caption);
    return figure;
  });
  byId("pair").replaceChildren(...figures);
  await Promise.all(figures.map((figure) => figure.firstChild.decode()));
  if (shown !== position) return;
  isInView = true;
  byId("pair").dataset.building = id;
}

function answer(word) {
  if (!isInView) return;
  // Another tab may have answered meanwhile.
  Object.assign(answers, JSON.parse(localStorage.getItem(storageKey) ?? "{}"));
  answers[data.rows[position][0]] = word;
  localStorage.setItem(storageKey, JSON.stringify(answers));
  show(position + 1);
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
byId("back").onclick = () => show(position - 1);
byId("forward").onclick = () => show(position + 1);
byId("save").onclick = save;
document.onkeydown = ({ key, repeat, ctrlKey, metaKey, altKey, target }) => {
  if (repeat || ctrlKey || metaKey || altKey || target.id === "by") return;
  const moves = { z: "back", arrowleft: "back", arrowright: "forward" };
  const name = key.toLowerCase();
  (byId(moves[name]) ?? buttons.find((button) => button.dataset.key === name))?.click();
};
show(data.rows.findIndex(([id]) => !answers[id]));
