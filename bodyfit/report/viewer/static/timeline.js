// The picture behind the frame slider: the likely error over time, the findings, the verdicts and the chosen frames.

const SMALLEST_SCALE_MM = 60;

export function drawTimeline(canvas, take, chosen) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.fillStyle = "#eef0f4";
  pen.fillRect(0, 0, width, height);
  if (!take) return;
  const style = getComputedStyle(canvas);
  const place = (frame) => width * (frame - take.span[0]) / Math.max(take.span[1] - 1 - take.span[0], 1);

  function band([first, last], colour, top, depth) {
    pen.fillStyle = colour;
    pen.fillRect(place(first - 0.5), top, Math.max(place(last) - place(first), 2), depth);
  }

  if (chosen) band(chosen, "#c5d9f7", 0, height);
  const scale = Math.max(SMALLEST_SCALE_MM, ...take.errors_mm);
  const floor = height - 16;
  pen.fillStyle = "#8a93a5";
  pen.beginPath();
  pen.moveTo(0, floor);
  take.errors_mm.forEach((error, index, { length }) => pen.lineTo(width * index / Math.max(length - 1, 1), floor * (1 - error / scale)));
  pen.lineTo(width, floor);
  pen.fill();
  for (const { state, first, last } of take.findings) {
    if (state === "repaired") band([first, last], style.getPropertyValue("--repaired"), height - 4, 4);
  }
  for (const state of ["accepted", "open", "rejected"]) {
    const spans = take.findings.filter((finding) => finding.state === state).map(({ first, last }) => [first, last]);
    for (const span of [...spans, ...(take[state] ?? [])]) band(span, style.getPropertyValue(`--${state}`), floor + 1, 10);
  }
  Object.assign(pen, { font: "11px system-ui", fillStyle: "#1d2433", strokeStyle: "#eef0f4", lineWidth: 3 });
  for (const draw of take.errors_mm.length ? [pen.strokeText, pen.fillText] : []) draw.call(pen, `likely error, 0 to ${scale.toFixed(0)} mm`, 6, 11);
}
