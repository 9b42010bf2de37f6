// Shaded meshes, and dots that they can hide, in WebGL.
// An `eye` is a pinhole camera: its `axes` (right, down, ahead), its `position`, and its `focal` and `centre` in the canvas's pixels.

const VERTEX_SHADER = `#version 300 es
uniform mat3 toEye; uniform vec3 position; uniform vec4 pinhole; uniform float dotSize; uniform vec3 colour;
layout(location = 0) in vec3 point;
layout(location = 1) in vec3 normalOrColour;
out vec3 shade;
const float NEAR = 0.05, FAR = 100.0;
void main() {
  vec3 local = toEye * (point - position);
  gl_Position = vec4(pinhole.xy * local.xy + pinhole.zw * local.z, ((FAR + NEAR) * local.z - 2.0 * FAR * NEAR) / (FAR - NEAR), local.z);
  gl_PointSize = dotSize;
  vec3 normal = normalize(toEye * normalOrColour);
  float brightness = 0.25 + 0.55 * max(dot(normal, vec3(-0.35, -0.55, -0.75)), 0.0) + 0.2 * abs(normal.z);
  shade = dotSize > 0.0 ? normalOrColour : brightness * colour;
}`;
const FRAGMENT_SHADER = `#version 300 es
precision highp float;
uniform float dotSize; uniform float opacity;
in vec3 shade;
out vec4 result;
void main() {
  float radius = dotSize > 0.0 ? 2.0 * length(gl_PointCoord - 0.5) : 0.0;
  if (radius > 1.0) discard;
  result = opacity * vec4(radius > 0.75 ? 0.35 * shade : shade, 1.0);
}`;

// A face with a corner that the camera can't see, which is NaN, is left out.
function surfaceOf({ vertices, faces }) {
  const normals = new Float32Array(vertices.length);
  const kept = new Uint32Array(faces.length);
  let count = 0;
  for (let face = 0; face < faces.length; face += 3) {
    const a = 3 * faces[face], b = 3 * faces[face + 1], c = 3 * faces[face + 2];
    const ux = vertices[b] - vertices[a], uy = vertices[b + 1] - vertices[a + 1], uz = vertices[b + 2] - vertices[a + 2];
    const vx = vertices[c] - vertices[a], vy = vertices[c + 1] - vertices[a + 1], vz = vertices[c + 2] - vertices[a + 2];
    const x = uy * vz - uz * vy, y = uz * vx - ux * vz, z = ux * vy - uy * vx;
    if (Number.isNaN(x)) continue;
    for (let corner = face; corner < face + 3; corner++) {
      const at = 3 * (kept[count++] = faces[corner]);
      normals[at] += 1e4 * x;
      normals[at + 1] += 1e4 * y;
      normals[at + 2] += 1e4 * z;
    }
  }
  return { normals, faces: kept.subarray(0, count) };
}

export class Painter {
  constructor() {
    this.canvas = document.createElement("canvas");
    const gl = (this.gl = this.canvas.getContext("webgl2"));
    if (!gl) throw new Error("This browser has no WebGL 2, which the viewer needs.");
    const program = gl.createProgram();
    for (const [kind, source] of [[gl.VERTEX_SHADER, VERTEX_SHADER], [gl.FRAGMENT_SHADER, FRAGMENT_SHADER]]) {
      const shader = gl.createShader(kind);
      gl.shaderSource(shader, source);
      gl.compileShader(shader);
      gl.attachShader(program, shader);
    }
    gl.linkProgram(program);
    gl.useProgram(program);
    const names = ["toEye", "position", "pinhole", "dotSize", "colour", "opacity"];
    this.uniforms = Object.fromEntries(names.map((name) => [name, gl.getUniformLocation(program, name)]));
    this.buffers = [0, 1].map((location) => {
      const buffer = gl.createBuffer();
      gl.bindBuffer(gl.ARRAY_BUFFER, buffer);
      gl.enableVertexAttribArray(location);
      gl.vertexAttribPointer(location, 3, gl.FLOAT, false, 0, 0);
      return buffer;
    });
    gl.bindBuffer(gl.ELEMENT_ARRAY_BUFFER, gl.createBuffer());
    gl.enable(gl.DEPTH_TEST);
    gl.enable(gl.CULL_FACE);
  }

  // Each mesh has `vertices`, `faces` and a `colour`. Each dot has a `point` and a `colour`. Returns the canvas.
  paint(eye, width, height, meshes, opacity, dots, dotSize) {
    const { gl, uniforms, canvas } = this;
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    gl.viewport(0, 0, width, height);
    gl.depthMask(true);
    gl.depthFunc(gl.LEQUAL);
    gl.clear(gl.COLOR_BUFFER_BIT | gl.DEPTH_BUFFER_BIT);
    gl.uniformMatrix3fv(uniforms.toEye, true, eye.axes.flat());
    gl.uniform3fv(uniforms.position, eye.position);
    gl.uniform4f(uniforms.pinhole, 2 * eye.focal[0] / width, -2 * eye.focal[1] / height, 2 * eye.centre[0] / width - 1, 1 - 2 * eye.centre[1] / height);
    gl.uniform1f(uniforms.dotSize, 0);
    gl.uniform1f(uniforms.opacity, opacity);
    for (const mesh of opacity ? meshes : []) {
      mesh.surface ??= surfaceOf(mesh);
      this.#load(mesh.vertices, mesh.surface.normals);
      gl.bufferData(gl.ELEMENT_ARRAY_BUFFER, mesh.surface.faces, gl.STREAM_DRAW);
      gl.uniform3fv(uniforms.colour, mesh.colour.map((channel) => channel / 255));
      gl.drawElements(gl.TRIANGLES, mesh.surface.faces.length, gl.UNSIGNED_INT, 0);
    }
    this.#load(Float32Array.from(dots.flatMap((dot) => dot.point)), Float32Array.from(dots.flatMap((dot) => dot.colour), (channel) => channel / 255));
    gl.depthMask(false);
    gl.uniform1f(uniforms.opacity, 1);
    for (const [test, size] of [[gl.GREATER, 0.45 * dotSize], [gl.LEQUAL, dotSize]]) {
      gl.depthFunc(test);
      gl.uniform1f(uniforms.dotSize, size);
      gl.drawArrays(gl.POINTS, 0, dots.length);
    }
    return canvas;
  }

  #load(...arrays) {
    arrays.forEach((array, index) => {
      this.gl.bindBuffer(this.gl.ARRAY_BUFFER, this.buffers[index]);
      this.gl.bufferData(this.gl.ARRAY_BUFFER, array, this.gl.STREAM_DRAW);
    });
  }
}
