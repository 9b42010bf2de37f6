// Requests to the viewer's server. A refusal is thrown as an error whose message can be shown.

async function answerTo(address, options) {
  const response = await fetch(address, options).catch(() => {
    throw new Error("The viewer has stopped. Run `bodyfit view` again.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

export function get(name, fields = {}) {
  const given = Object.entries(fields).filter(([, value]) => value != null);
  return answerTo(`api/${name}?${new URLSearchParams(given)}`);
}

export function post(name, fields) {
  return answerTo(`api/${name}`, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(fields) });
}

function bytesOf(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return bytes;
}

const facesOfModel = new Map();

// One frame's scene, with its meshes and its picture unpacked.
export async function getScene(fields) {
  const scene = await get("frame", fields);
  for (const figure of scene.figures) {
    if (!facesOfModel.has(figure.model)) facesOfModel.set(figure.model, Uint32Array.from(await get("faces", { model: figure.model })));
    figure.faces = facesOfModel.get(figure.model);
    for (const prop of figure.props) prop.faces = Uint32Array.from(prop.faces);
    for (const mesh of [figure, ...figure.props]) mesh.vertices = new Float32Array(bytesOf(mesh.vertices).buffer);
  }
  scene.picture &&= await createImageBitmap(new Blob([bytesOf(scene.picture)]));
  return scene;
}
