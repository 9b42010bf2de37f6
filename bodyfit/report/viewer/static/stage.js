// The canvas on which a scene is drawn, and the pointer that turns it, zooms it and drags a marker.
import { Painter } from "./painter.js";

const COLOURS = { shown: [200, 214, 240], against: [245, 180, 110], prop: [150, 150, 160] };
const COMPANY_COLOURS = [[175, 220, 170], [225, 175, 215], [230, 220, 140]];
const SCALE = [[0, [20, 160, 70]], [15, [235, 200, 30]], [30, [240, 130, 30]], [50, [210, 20, 20]]];
const GAP_COLOUR = [130, 130, 140];
const POINTED_AT = "#a0009a";
const HANDLE_RADIUS = 11;
const MARKER_SIZE = 0.028;

const add = (a, b, times = 1) => a.map((value, axis) => value + times * b[axis]);
const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
const cross = (a, b) => [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]];
const mix = (...terms) => terms.reduce((sum, [vector, times]) => add(sum, vector, times), [0, 0, 0]);
const apply = (matrix, vector) => matrix.map((row) => dot(row, vector));
const isKnown = (point) => point?.[2] != null;

function colourOf(millimetres) {
  if (millimetres == null) return GAP_COLOUR;
  const above = SCALE.findIndex(([limit]) => limit > millimetres);
  if (above < 0) return SCALE.at(-1)[1];
  const [[low, from], [high, to]] = [SCALE[above - 1], SCALE[above]];
  return add(from, add(to, from, -1), (millimetres - low) / (high - low));
}

export class Stage {
  // `onDrag` hears of the change in a marker's offset, in millimetres.
  constructor(canvas, onDrag) {
    Object.assign(this, { canvas, onDrag, pen: canvas.getContext("2d"), painter: new Painter() });
    this.reset();
    new ResizeObserver(() => this.redraw()).observe(canvas);
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      this.isDragging = this.handleAt && Math.hypot(event.offsetX - this.handleAt[0], event.offsetY - this.handleAt[1]) < 1.5 * HANDLE_RADIUS;
      this.pointer = [event.offsetX, event.offsetY];
    };
    canvas.onpointermove = (event) => {
      if (!canvas.hasPointerCapture(event.pointerId)) return;
      const [right, down] = add([event.offsetX, event.offsetY], this.pointer, -1);
      this.pointer = [event.offsetX, event.offsetY];
      if (this.isDragging) this.#dragHandle(right, down);
      else this.move(right, down, event.shiftKey || event.buttons > 1);
    };
    canvas.oncontextmenu = (event) => event.preventDefault();
    canvas.ondblclick = () => this.reset();
    canvas.onwheel = (event) => {
      event.preventDefault();
      this.zoomBy(Math.exp(-event.deltaY / 600), [event.offsetX - canvas.clientWidth / 2, event.offsetY - canvas.clientHeight / 2]);
    };
  }

  // The next scene is framed anew.
  reset() {
    Object.assign(this, { azimuth: 0.35, elevation: 0.2, zoom: 1, pan: [0, 0], framing: null });
    this.redraw();
  }

  move(right, down, isPan) {
    if (isPan || this.scene?.lens) {
      this.pan = add(this.pan, [right, down]);
    } else {
      this.azimuth -= right / 150;
      this.elevation = Math.min(Math.max(this.elevation + down / 150, -1.5), 1.5);
    }
    this.redraw();
  }

  zoomBy(factor, about = [0, 0]) {
    const zoom = Math.min(Math.max(this.zoom * factor, 0.1), 40);
    this.pan = add(about, add(this.pan, about, -1), zoom / this.zoom);
    this.zoom = zoom;
    this.redraw();
  }

  // `look` says how to draw it: the fit's axes, the mesh's opacity, what to label, and so on.
  show(scene, look) {
    if (scene !== this.scene) this.scene?.picture?.close();
    Object.assign(this, { scene, look });
    this.redraw();
  }

  redraw() {
    const { canvas, pen, scene, look } = this;
    if (!scene || !canvas.clientWidth) return;
    const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((length) => Math.round(length * devicePixelRatio));
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    this.eye = scene.lens ? this.#cameraEye() : this.#freeEye();
    pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    pen.fillStyle = "#f6f7f9";
    pen.fillRect(0, 0, width, height);
    if (scene.lens) this.#drawImage();
    this.#lines(scene.floor, scene.picture ? "#ffffff80" : "#b4bac6");
    this.#lines(scene.contacts, "#0078f0", 3);
    this.#drawBodies(width, height);
    for (const { name, position, corners } of scene.cameras) {
      this.#lines([[...corners, corners[0]], ...corners.map((corner) => [position, corner])], "#566074");
      this.#label(position, name);
    }
    if (look.bars) Object.values(scene.joints).forEach((joint, index) => this.#errorBar(joint, scene.joint_errors[index]));
    if (scene.keypoints) this.#drawKeypoints(scene.keypoints);
    this.#drawLabels();
    this.#drawHandle();
  }

  #frameScene() {
    const { centre, radius } = this.scene;
    this.framing ??= { centre, radius: radius + 0.3 };
    if (this.look.follow && isKnown(centre)) this.framing.centre = centre;
    return this.framing;
  }

  #freeEye() {
    const { up, ahead, left } = this.look.axes;
    const { centre, radius } = this.#frameScene();
    const level = Math.cos(this.elevation);
    const outward = mix([ahead, level * Math.cos(this.azimuth)], [left, level * Math.sin(this.azimuth)], [up, Math.sin(this.elevation)]);
    const right = mix([left, Math.cos(this.azimuth)], [ahead, -Math.sin(this.azimuth)]);
    const forward = mix([outward, -1]);
    const focal = 1.55 * this.zoom * Math.min(this.canvas.clientWidth, this.canvas.clientHeight);
    return { axes: [right, cross(forward, right), forward], position: add(centre, outward, 3.2 * radius), focal: [focal, focal], centre: this.#middle() };
  }

  // At first it frames the people, but shows no more than the whole image.
  #cameraEye() {
    const { focal, centre: principal, size } = this.scene.lens;
    const { centre, radius } = this.#frameScene();
    const view = [this.canvas.clientWidth, this.canvas.clientHeight];
    const whole = Math.min(view[0] / size[0], view[1] / size[1]);
    this.framing.scale ??= Math.max(1, isKnown(centre) ? Math.min(...view) * centre[2] / (2 * radius * focal[0] * whole) : 1);
    const scale = this.zoom * this.framing.scale * whole;
    const aim = [0, 1].map((axis) => {
      const half = Math.min(view[axis] / scale, size[axis]) / 2;
      const wanted = isKnown(centre) ? principal[axis] + focal[axis] * centre[axis] / centre[2] : size[axis] / 2;
      return Math.min(Math.max(wanted, half), size[axis] - half);
    });
    const corner = add(this.#middle(), aim, -scale);
    this.image = [...corner, scale * size[0], scale * size[1]];
    // The centre of the image's first pixel is (0, 0).
    return { axes: [[1, 0, 0], [0, 1, 0], [0, 0, 1]], position: [0, 0, 0], focal: add([0, 0], focal, scale), centre: add(corner, add(principal, [0.5, 0.5]), scale) };
  }

  #middle() {
    return add(this.pan, [this.canvas.clientWidth, this.canvas.clientHeight], 0.5);
  }

  // A point's place on the canvas and its depth, or null if it has none.
  #project(point) {
    if (!isKnown(point)) return null;
    const { axes, position, focal, centre } = this.eye;
    const [x, y, depth] = apply(axes, add(point, position, -1));
    return depth > 0.05 ? [centre[0] + focal[0] * x / depth, centre[1] + focal[1] * y / depth, depth] : null;
  }

  #drawImage() {
    this.pen.fillStyle = "#dfe3ea";
    this.pen.fillRect(...this.image);
    if (this.scene.picture) this.pen.drawImage(this.scene.picture, ...this.image);
  }

  #drawBodies(width, height) {
    const { figures } = this.scene;
    const dots = [];
    figures.forEach((figure, index) => {
      figure.colour = COLOURS[figure.role] ?? COMPANY_COLOURS[(index - 1) % COMPANY_COLOURS.length];
      for (const prop of figure.props) prop.colour = COLOURS.prop;
      if (figure.role === "against" && !this.look.apart) return;
      figure.recorded.forEach((recorded, marker) => {
        const point = isKnown(recorded) ? recorded : figure.sites[marker];
        if (isKnown(point)) dots.push({ point, colour: colourOf(figure.residuals_mm[marker]) });
      });
    });
    const eye = { ...this.eye, focal: add([0, 0], this.eye.focal, devicePixelRatio), centre: add([0, 0], this.eye.centre, devicePixelRatio) };
    const meshes = figures.flatMap((figure) => [figure, ...figure.props]);
    const dotSize = Math.min(Math.max(MARKER_SIZE * this.eye.focal[0] / (this.#project(this.scene.centre)?.[2] ?? 3), 6), 14);
    const layer = this.painter.paint(eye, width, height, meshes, this.look.opacity, dots, dotSize * devicePixelRatio);
    this.pen.drawImage(layer, 0, 0, this.canvas.clientWidth, this.canvas.clientHeight);
    const [{ recorded, sites, residuals_mm: residuals }] = figures;
    this.#lines(recorded.flatMap((point, marker) => (residuals[marker] > 20 ? [[point, sites[marker]]] : [])), "#d21414", 1.5);
  }

  #drawKeypoints({ detected, sites, misses_mm: misses }) {
    detected.forEach((point, index) => {
      const colour = `rgb(${colourOf(misses[index])})`;
      this.#lines([[point, sites[index]]], colour, 1.5);
      this.#circle(point, 2.5, "#000000", colour, 0.75);
    });
  }

  #drawLabels() {
    const { figures, joints } = this.scene;
    const [{ labels, recorded, sites }] = figures;
    const markers = Object.fromEntries(labels.map((label, index) => [label, isKnown(recorded[index]) ? recorded[index] : sites[index]]));
    if (this.look.names) for (const [label, point] of Object.entries(markers)) this.#label(point, label);
    const culprits = this.look.culprits.map((name) => [name, markers[name] ?? joints[name]]).filter(([, point]) => this.#project(point));
    let lowest = -Infinity;
    for (const [name, point] of culprits.sort(([, a], [, b]) => this.#project(a)[1] - this.#project(b)[1])) {
      const [x, y] = this.#project(point);
      lowest = Math.max(lowest + 15, y);
      this.#circle(point, 10, POINTED_AT);
      this.#text(x + 15, lowest, name in markers ? name : name.replaceAll("_", " "), POINTED_AT, "left");
    }
    for (const figure of figures) if (figures.some(({ role }) => role === "company") && figure.role !== "against") this.#label(figure.top, figure.subject);
    // Versions that overlap would overprint their names, so those go in a corner.
    const versions = figures.filter(({ role }) => role !== "company");
    versions.forEach(({ role, colour }, index) => {
      if (versions.length === 1) return;
      this.pen.fillStyle = `rgb(${colour})`;
      this.pen.fillRect(8, 8 + 20 * index, 14, 14);
      this.#text(28, 20 + 20 * index, this.look.versionNames[role], "#1d2433", "left");
    });
  }

  #drawHandle() {
    const { handle } = this.scene;
    const point = handle && add(handle.site, apply(handle.to_world, this.look.offsetChange), 0.001);
    this.handleAt = this.#project(point);
    if (!handle) return;
    this.#lines([[handle.site, point]], "#1757a6", 2);
    this.#circle(point, HANDLE_RADIUS, "#1757a6", "#1757a630", 3);
  }

  #dragHandle(right, down) {
    const metresPerPixel = this.handleAt[2] / this.eye.focal[0];
    const move = mix([this.eye.axes[0], right], [this.eye.axes[1], down]);
    this.onDrag(mix([apply(this.scene.handle.to_offset, move), 1000 * metresPerPixel]));
  }

  #errorBar(joint, metres) {
    const place = this.#project(joint);
    if (place && metres) this.#circle(joint, metres * this.eye.focal[0] / place[2], "#6a1fb0", "#6a1fb026", 1);
  }

  #lines(lines, colour, lineWidth = 1) {
    const pen = Object.assign(this.pen, { strokeStyle: colour, lineWidth });
    pen.beginPath();
    for (const line of lines) {
      const places = line.map((point) => this.#project(point));
      places.forEach((place, index) => place && (places[index - 1] ? pen.lineTo(place[0], place[1]) : pen.moveTo(place[0], place[1])));
    }
    pen.stroke();
  }

  #circle(point, radius, stroke, fill = "transparent", lineWidth = 2) {
    const place = this.#project(point);
    if (!place) return;
    const pen = Object.assign(this.pen, { strokeStyle: stroke, fillStyle: fill, lineWidth });
    pen.beginPath();
    pen.arc(place[0], place[1], radius, 0, 2 * Math.PI);
    pen.fill();
    pen.stroke();
  }

  #label(point, text) {
    const place = this.#project(point);
    if (place) this.#text(place[0], place[1] - 6, text, "#1d2433", "center");
  }

  #text(x, y, text, fillStyle, textAlign) {
    const pen = Object.assign(this.pen, { font: "12px system-ui", textAlign, fillStyle, strokeStyle: "white", lineWidth: 4, lineJoin: "round" });
    pen.strokeText(text, x, y);
    pen.fillText(text, x, y);
  }
}
