"use strict";

// A page can't write to the output folder, so its marks wait in the browser, in order, until they are saved as a file.
// Importing that file lists their ids in imported.js, by which the pages know to forget them.
const STORE = "bodyfit waiting marks " + new URL("..", document.currentScript.src).pathname;
const form = document.getElementById("mark-frames");
const targetOf = (mark) => JSON.stringify([mark.take, mark.fit, mark.frames || null, mark.finding || ""]);

function waitingMarks() {
  const imported = new Set(window.IMPORTED);
  return JSON.parse(localStorage.getItem(STORE) ?? "[]").filter((mark) => !imported.has(mark.id));
}

function addMark({ take, fit, frames, finding }, verdict, note = "") {
  const id = crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);
  const mark = { id, take, fit, frames: frames || null, finding, verdict, note };
  localStorage.setItem(STORE, JSON.stringify([...waitingMarks(), mark]));
  showMarks();
}

function showMarks() {
  const marks = waitingMarks();
  const verdicts = new Map(marks.filter((mark) => mark.verdict !== "noted").map((mark) => [targetOf(mark), mark.verdict]));
  for (const control of document.querySelectorAll(".marking")) {
    const verdict = verdicts.get(targetOf(control.dataset)) ?? control.dataset.verdict;
    for (const button of control.children) button.ariaPressed = button.value === verdict;
  }
  const bar = document.getElementById("unsaved");
  bar.hidden = !marks.length;
  bar.firstElementChild.textContent = `${marks.length} mark${marks.length === 1 ? " is" : "s are"} only in this browser.`;
  if (form) document.getElementById("waiting").replaceChildren(...marks.filter((mark) => mark.take === form.dataset.take).map(listItem));
}

function listItem({ frames, finding, verdict, note }) {
  const item = document.createElement("li");
  const about = (frames ? `Frames ${frames}` : "The take") + (finding ? `, ${finding.split(":")[0]}` : "");
  item.textContent = `${about}: ${verdict}, not yet imported. ${note}`;
  return item;
}

function saveMarks() {
  const file = new Blob([JSON.stringify({ marks: waitingMarks() })], { type: "application/json" });
  Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download: "marks.json" }).click();
}

// An import rewrites the pages, so a page that was open meanwhile is out of date.
function reloadIfImported() {
  const count = window.IMPORTED.length;
  const script = Object.assign(document.createElement("script"), { src: `${document.getElementById("imported").src}?${Date.now()}` });
  script.onload = () => (window.IMPORTED.length === count ? script.remove() : location.reload());
  document.body.append(script);
}

function aimForm(first, last, finding = "") {
  form.first.value = first;
  form.last.value = last;
  form.finding.value = finding;
  form.last.setCustomValidity("");
  document.getElementById("mark-target").textContent = finding ? `This is about one finding: ${finding}` : "The last frame is left out.";
}

function submitForm(event) {
  event.preventDefault();
  const verdict = event.submitter.value;
  const [first, last] = [form.first.valueAsNumber, form.last.valueAsNumber];
  form.last.setCustomValidity(last > first ? "" : "This must come after the first frame.");
  form.note.setCustomValidity(verdict === "noted" && !form.note.value.trim() ? "Write the note first." : "");
  if (form.reportValidity()) {
    addMark({ ...form.dataset, frames: `${first}:${last}`, finding: form.finding.value }, verdict, form.note.value);
    form.note.value = "";
  }
  form.note.setCustomValidity("");
}

for (const button of document.querySelectorAll(".marking button")) {
  button.onclick = () => addMark(button.parentElement.dataset, button.ariaPressed === "true" ? "cleared" : button.value);
}
for (const button of document.querySelectorAll(".annotate")) {
  const { frames, finding } = button.previousElementSibling.dataset;
  button.onclick = () => {
    aimForm(...frames.split(":"), finding);
    form.note.focus();
  };
}
if (form) {
  form.onsubmit = submitForm;
  form.first.oninput = form.last.oninput = () => aimForm(form.first.value, form.last.value);
}
document.getElementById("save-marks").onclick = saveMarks;
addEventListener("focus", reloadIfImported);
addEventListener("storage", showMarks);
showMarks();
