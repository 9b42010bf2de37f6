// One tab of the viewer: its state, its controls and its keys. Nothing here is shared with another tab.
import { get, getScene, post } from "./api.js";
import { offer, showFindings, showKeys, showMarks, showTakes, showTitle } from "./lists.js";
import { Stage } from "./stage.js";
import { drawTimeline } from "./timeline.js";

const POLL_MS = 1500;
const NONE = "(none)";
const OPACITY_OVER_VIDEO = 0.6;
const ui = Object.fromEntries([...document.querySelectorAll("[id]")].map((element) => [element.id, element]));
const offsetFields = [...ui.offset.querySelectorAll("input")];
const state = {
  takes: [], name: null, take: null, currentId: null, finding: null, frame: 0, isPlaying: false, stamp: {},
  // Whether a scene is being fetched, whether another is wanted after it, and whether that one is to be framed anew.
  isFetching: false, isStale: false, reframe: true,
  isMarking: false, loads: 0, nextTick: 0,
};
let stage;

function say(text, isFault = false) {
  ui.message.textContent = text;
  ui.message.classList.toggle("is-fault", isFault);
}

function showFault(text) {
  ui.fault.textContent = text;
  ui.fault.hidden = !text;
}

// The takes

const listedTakes = () => state.takes.filter(({ name }) => name.toLowerCase().includes(ui.filter.value.toLowerCase()));
const listTakes = () => showTakes(ui.takes, listedTakes(), state.name, ({ name }) => openTake(name));

async function openTake(name, { keepView = false } = {}) {
  const camera = ui.camera.value;
  Object.assign(state, { name, take: null, currentId: null, finding: null, isPlaying: false, reframe: true });
  ui.version.value = ui.frames.value = ui.note.value = "";
  ui.against.value = ui.marker.value = NONE;
  say("");
  listTakes();
  if (!(await loadTake())) return;
  const { take } = state;
  if (take.versions.some(({ id }) => id === "other")) ui.against.value = "other";
  const usual = take.has_video ? take.cameras[0] : NONE;
  setCamera(keepView ? camera : usual);
  seek(keepView ? state.frame : take.span[0]);
}

// Fetches the chosen version's details again. Returns whether they are now shown.
async function loadTake() {
  const load = ++state.loads;
  const before = state.take;
  let take = null;
  try {
    take = await get("take", { take: state.name, version: ui.version.value });
  } catch (error) {
    if (load === state.loads) showFault(error.message);
  }
  if (load !== state.loads) return false;
  state.take = take;
  const isSameFit = take && take.id === before?.id;
  const chosen = state.finding;
  state.finding = (isSameFit && take.findings.find(({ name, frames }) => name === chosen?.name && frames === chosen.frames)) || null;
  if (chosen && !state.finding) ui.frames.value = "";
  showTitle(ui.title, state.name, take?.company ?? [], (name) => openTake(name, { keepView: true }));
  if (take) {
    if (state.currentId && state.currentId !== take.versions[0].id) say("The take was refitted.");
    state.currentId = take.versions[0].id;
    const versions = take.versions.map(({ id, name }, index) => [index ? id : "", name]);
    offer(ui.version, versions);
    offer(ui.against, [[NONE, "nothing"], ...versions]);
    offer(ui.camera, [[NONE, "3D"], ...take.cameras.map((name) => [name, name])]);
    offer(ui.marker, [[NONE, "none"], ...Object.keys(take.offsets).map((label) => [label, label])]);
    for (const field of [ui.slider, ui.frame]) Object.assign(field, { min: take.span[0], max: take.span[1] - 1 });
    if (!isSameFit) chooseMarker();
  } else {
    ui.version.value = "";
    ui.readout.textContent = "";
  }
  showReview();
  return Boolean(take);
}

async function poll() {
  try {
    const stamp = await get("stamp");
    const filesChanged = stamp.files !== state.stamp.files;
    if (filesChanged || stamp.ranked !== state.stamp.ranked) {
      state.takes = await get("takes");
      listTakes();
    }
    state.stamp = stamp;
    if (state.name === null) await openFirstTake();
    else if ((filesChanged || !ui.fault.hidden) && (await loadTake())) seek(state.frame);
  } catch (error) {
    showFault(error.message);
  }
  setTimeout(poll, POLL_MS);
}

// The address keeps the take and the frame, so that a reload or a bookmark comes back to them.
async function openFirstTake() {
  const wanted = new URLSearchParams(location.hash.slice(1));
  const first = state.takes.find(({ name }) => name === wanted.get("take")) ?? state.takes.find((take) => take.has_fit);
  if (!first) return;
  await openTake(first.name);
  if (first.name === wanted.get("take")) seek(Number(wanted.get("frame")));
}

function stepTake(step) {
  const takes = listedTakes();
  const next = takes[takes.findIndex(({ name }) => name === state.name) + step];
  if (next) openTake(next.name);
}

// The scene

function seek(frame) {
  if (!state.take) return;
  state.frame = Math.min(Math.max(Math.round(frame) || 0, state.take.span[0]), state.take.span[1] - 1);
  fetchScene();
}

// One request at a time, always for the newest frame, so a slow machine drops frames and never lags.
async function fetchScene() {
  state.isStale = true;
  if (state.isFetching) return;
  state.isFetching = true;
  while (state.isStale && state.take) {
    state.isStale = false;
    const { take } = state;
    const chosen = (select) => (select.value === NONE ? null : select.value);
    try {
      const scene = await getScene({
        take: take.name, version: take.id, frame: state.frame, against: chosen(ui.against), apart: ui.apart.checked,
        camera: chosen(ui.camera), marker: chosen(ui.marker), playing: state.isPlaying,
      });
      if (take.name === state.take?.name) showScene(scene);
    } catch (error) {
      if (take === state.take) showFault(error.message);
    }
  }
  state.isFetching = false;
}

function showScene(scene) {
  showFault("");
  if (state.reframe && !state.isStale) {
    stage.scene = null;
    stage.reset();
    state.reframe = false;
  }
  stage.show(scene, look());
  if (!state.isStale || state.isPlaying) ui.slider.value = scene.frame;
  if (!state.isStale || document.activeElement !== ui.frame) ui.frame.value = scene.frame;
  ui.time.textContent = `${(scene.frame / state.take.fps).toFixed(2)} s`;
  ui.readout.textContent = scene.readout.join(" ");
  ui.play.textContent = state.isPlaying ? "Pause" : "Play";
  if (!state.isPlaying) history.replaceState(null, "", `#${new URLSearchParams({ take: state.name, frame: scene.frame })}`);
}

function look() {
  const fitted = state.take.offsets[ui.marker.value] ?? [0, 0, 0];
  return {
    axes: state.take.axes, opacity: ui.opacity.valueAsNumber, bars: ui.bars.checked, names: ui.names.checked, follow: ui.follow.checked,
    apart: ui.apart.checked && ui.camera.value === NONE, culprits: state.finding?.culprits ?? [],
    versionNames: { shown: ui.version.selectedOptions[0].text, against: ui.against.selectedOptions[0].text },
    offsetChange: offsetFields.map((field, axis) => Number(field.value) - fitted[axis]),
  };
}

function restyle() {
  if (state.take && stage.scene) stage.show(stage.scene, look());
}

function reframe() {
  state.reframe = true;
  fetchScene();
}

function setCamera(name) {
  ui.camera.value = name;
  ui.opacity.value = name === NONE ? 1 : OPACITY_OVER_VIDEO;
  state.reframe = true;
}

function stepCamera(step) {
  const { options, selectedIndex, length } = ui.camera;
  setCamera(options[(selectedIndex + step + length) % length].value);
  fetchScene();
}

function togglePlay() {
  state.isPlaying = !state.isPlaying && Boolean(state.take);
  cancelAnimationFrame(state.nextTick);
  let then = performance.now();
  let behind = 0;

  function tick() {
    if (!state.isPlaying || !state.take) return;
    const now = performance.now();
    const [first, last] = state.take.span;
    behind += (now - then) / 1000 * state.take.fps * Number(ui.speed.value);
    then = now;
    if (behind >= 1) seek(first + (state.frame - first + Math.floor(behind)) % (last - first));
    behind %= 1;
    state.nextTick = requestAnimationFrame(tick);
  }

  fetchScene();
  tick();
}

async function changeVersion() {
  if (await loadTake()) seek(state.frame);
}

function swapVersions() {
  if (ui.against.value === NONE) return;
  [ui.version.value, ui.against.value] = [ui.against.value, ui.version.value];
  changeVersion();
}

// The review

function chosenFrames() {
  const [, first, last] = ui.frames.value.match(/^\s*(\d*)\s*:\s*(\d*)\s*$/) ?? [];
  return first == null ? null : [Number(first || state.take.span[0]), Number(last || state.take.span[1])];
}

function showReview() {
  const { take, finding } = state;
  showFindings(ui.findings, take?.findings ?? [], finding, chooseFinding);
  showMarks(ui.marks, take?.marks ?? []);
  drawTimeline(ui.timeline.firstElementChild, take, take && chosenFrames());
  const about = ui.frames.value.trim() ? "these frames, whatever was found in them" : "the whole take";
  ui.about.textContent = `A verdict now is about ${finding ? `one finding: ${finding.cause}` : about}.`;
  ui.rerun.hidden = !finding?.command;
  ui.rerun.lastElementChild.textContent = finding?.command ?? "";
}

function chooseFinding(finding) {
  Object.assign(state, { finding, isPlaying: false });
  ui.frames.value = finding.frames;
  if (finding.camera) setCamera(finding.camera);
  showReview();
  seek(finding.worst);
}

function chooseFrames(text) {
  state.finding = null;
  ui.frames.value = text;
  showReview();
  restyle();
}

// To the next finding that needs a look, and after a take's last to the worst take that still has one.
async function stepFinding(step) {
  const findings = state.take?.findings ?? [];
  const at = findings.indexOf(state.finding);
  const ahead = step > 0 ? findings.slice(at + 1) : findings.slice(0, Math.max(at, 0)).reverse();
  const next = ahead.find((finding) => finding.state === "open");
  if (next) return chooseFinding(next);
  const takes = listedTakes().filter((take) => take.likely_cause);
  const here = takes.findIndex(({ name }) => name === state.name);
  if (!takes.length) return say("No finding is left to judge.");
  await openTake(takes.at(here < 0 ? 0 : (here + step) % takes.length).name);
  const worst = state.take?.findings.find((finding) => finding.state === "open");
  if (worst) chooseFinding(worst);
}

async function mark(verdict, frames = ui.frames.value.trim(), finding = state.finding) {
  const { take } = state;
  if (!take || state.isMarking) return;
  if (verdict === "noted" && !ui.note.value.trim()) return say("Write the note first.", true);
  state.isMarking = true;
  try {
    await post("mark", { take: take.name, version: take.id, verdict, frames: frames || null, finding: finding?.name ?? "", note: ui.note.value });
    ui.note.value = "";
    state.takes = await get("takes");
    listTakes();
    await loadTake();
    say(`${take.name}, ${finding?.cause ?? (frames ? "frames" : "the whole take")} ${frames}: ${verdict}.`.replace(" :", ":"));
  } catch (error) {
    say(error.message, true);
  }
  state.isMarking = false;
}

// A stray key must not judge a whole take, so that needs Shift.
function markByKey(verdict, event) {
  if (event.repeat) return;
  if (event.shiftKey) mark(verdict, "", null);
  else if (ui.frames.value.trim()) mark(verdict);
  else say("Choose a finding or some frames first, or hold Shift for the whole take.", true);
}

// Moving a marker

function chooseMarker() {
  const offset = state.take?.offsets[ui.marker.value];
  offsetFields.forEach((field, axis) => Object.assign(field, { value: offset?.[axis] ?? "", disabled: !offset }));
  if (offset && ui.camera.value !== NONE) setCamera(NONE);
}

function dragMarker(change) {
  offsetFields.forEach((field, axis) => (field.value = (Number(field.value) + change[axis]).toFixed(1)));
  restyle();
}

async function saveMarker() {
  if (!state.take || ui.marker.value === NONE) return say("Choose a marker first.", true);
  const move = { take: state.name, version: state.take.id, marker: ui.marker.value, offset_mm: offsetFields.map((field) => Number(field.value)) };
  await post("marker", move).then(say, (error) => say(error.message, true));
}

// The controls

const stride = (event) => (event.shiftKey ? Math.round(state.take?.fps) : 1);
const KEYS = [
  { shown: "N, P", meaning: "next, previous finding", n: () => stepFinding(1), p: () => stepFinding(-1) },
  {
    shown: "A, R, U", meaning: "accept, reject, clear; with Shift the whole take",
    a: (event) => markByKey("accepted", event), r: (event) => markByKey("rejected", event), u: (event) => markByKey("cleared", event),
  },
  {
    shown: "I, O", meaning: "this is the first, the last of the frames",
    i: () => chooseFrames(`${state.frame}:${chosenFrames()?.[1] > state.frame ? chosenFrames()[1] : ""}`),
    o: () => chooseFrames(`${chosenFrames()?.[0] <= state.frame ? chosenFrames()[0] : ""}:${state.frame + 1}`),
  },
  { shown: "Esc", meaning: "choose no frames", escape: () => chooseFrames("") },
  { shown: "Space", meaning: "play, pause", " ": togglePlay },
  {
    shown: "←, →", meaning: "a frame; with Shift a second",
    arrowleft: (event) => seek(state.frame - stride(event)), arrowright: (event) => seek(state.frame + stride(event)),
  },
  { shown: "J, K", meaning: "next, previous take", j: () => stepTake(1), k: () => stepTake(-1) },
  { shown: "C", meaning: "next camera", c: (event) => stepCamera(event.shiftKey ? -1 : 1) },
  { shown: "X", meaning: "exchange the two versions", x: swapVersions },
  { shown: "E", meaning: "error bars", e: () => ui.bars.click() },
  { shown: "+, −, 0", meaning: "zoom, reset the view", "+": () => stage.zoomBy(1.25), "=": () => stage.zoomBy(1.25), "-": () => stage.zoomBy(0.8), 0: () => stage.reset() },
  {
    shown: "4, 6, 8, 2", meaning: "turn the view",
    4: () => stage.move(-25, 0), 6: () => stage.move(25, 0), 8: () => stage.move(0, -25), 2: () => stage.move(0, 25),
  },
];

function onKey(event) {
  const { target } = event;
  const key = event.key.toLowerCase();
  if (target.matches("input:not([type=checkbox], [type=range])")) return key === "escape" && target.blur();
  const isTheControlsOwn = key === " " ? target.matches("button, summary, select, [type=checkbox]") : key.startsWith("arrow") && target.matches("select, #opacity");
  const action = KEYS.find((entry) => typeof entry[key] === "function")?.[key];
  if (!action || isTheControlsOwn || !ui.keys.checked || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action(event);
}

function start() {
  stage = new Stage(ui.stage, dragMarker);
  showKeys(ui["key-list"], KEYS);
  addEventListener("keydown", onKey);
  addEventListener("resize", showReview);
  // After a click, Space is to play, and not to press the same button again.
  addEventListener("click", (event) => event.detail && event.target.closest("button")?.blur());
  ui.filter.oninput = listTakes;
  ui.version.onchange = changeVersion;
  ui.against.onchange = ui.apart.onchange = reframe;
  ui.camera.onchange = () => stepCamera(0);
  for (const control of [ui.opacity, ui.bars, ui.names, ui.follow, ...offsetFields]) control.oninput = restyle;
  ui.slider.oninput = () => seek(ui.slider.valueAsNumber);
  ui.frame.onchange = () => seek(ui.frame.valueAsNumber);
  ui.play.onclick = togglePlay;
  ui.next.onclick = () => stepFinding(1);
  ui.previous.onclick = () => stepFinding(-1);
  ui.frames.oninput = () => chooseFrames(ui.frames.value);
  for (const button of ui.verdicts.children) button.onclick = () => mark(button.value);
  ui.marker.onchange = () => {
    state.isPlaying = false;
    chooseMarker();
    fetchScene();
  };
  ui["save-marker"].onclick = saveMarker;
  poll();
}

try {
  start();
} catch (error) {
  showFault(error.message);
}
