"use strict";

const form = document.getElementById("upload");
const token = document.getElementById("token");
const table = document.getElementById("submissions");
const titles = JSON.parse(form.dataset.titles);

function say(text, kind = "") {
  Object.assign(document.getElementById("status"), { textContent: text, className: `message ${kind}` });
}

// The token goes in a header, so it is in no address, cookie or log.
async function ask(path, options = {}) {
  const headers = { Authorization: `Bearer ${encodeURIComponent(token.value.trim())}` };
  const response = await fetch(`api/submissions${path}`, { ...options, headers });
  const answer = await response.json().catch(() => ({ detail: `The server answered ${response.status} ${response.statusText}.` }));
  if (answer.detail) throw new Error(answer.detail);
  return answer;
}

function resultOf({ scores, message }) {
  const figures = Object.keys(scores ?? {}).filter((key) => key in titles).map((key) => `${titles[key]} ${scores[key].toFixed(1)}`);
  return message ?? figures.join(", ");
}

async function showSubmissions() {
  const { team, left_today, submissions } = await ask("");
  table.hidden = !submissions.length;
  table.tBodies[0].replaceChildren();
  for (const each of submissions) {
    const row = table.tBodies[0].insertRow();
    for (const text of [each.received.slice(0, 16).replace("T", " "), each.method, each.track, each.state]) row.insertCell().textContent = text;
    Object.assign(row.insertCell(), { textContent: resultOf(each), className: "message" });
  }
  return `${team} has ${left_today} submission${left_today === 1 ? "" : "s"} left today.`;
}

async function upload() {
  await showSubmissions(); // A wrong token is found before the file is sent.
  say("Uploading…");
  let submission = await ask("", { method: "POST", body: new FormData(form) });
  say("Accepted. Waiting for its scores…");
  await showSubmissions();
  while (submission.state === "queued") submission = await ask(`/${submission.id}?wait=20`);
  const left = await showSubmissions();
  if (submission.state === "scored") say(`Scored: ${resultOf(submission)}. ${left}`, "good");
  else say(`Not scored: ${resultOf(submission)} ${left}`, "error");
}

let isUploading = false;
const showError = (error) => say(error.message, "error");

form.onsubmit = (event) => {
  event.preventDefault();
  if (isUploading) return; // A second press would use up the quota.
  isUploading = true;
  upload().catch(showError).finally(() => (isUploading = false));
};
document.getElementById("refresh").onclick = () => showSubmissions().then(say, showError);
