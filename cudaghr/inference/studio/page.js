// The page owns the picture and its edit. The server only draws what each request describes.

const $ = (id) => document.getElementById(id);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const create = (tag, properties) => Object.assign(document.createElement(tag), properties);
const clamp = (value, low, high) => Math.min(high, Math.max(low, value));
const GAZE = 0, HEAD = 2; // Where each pair of pitch and yaw starts among a face's angles.
const STOPPED = "The studio does not answer. Run `gaze studio` again, and then try once more.";
const FAILED = "The studio failed, and its terminal says why. Press Reset, or try another photo.";

const settings = await (await fetch("settings")).json();
// The open photo or strip. Each of its `faces` has `angles`, and `chosen` is the number of one.
let source = null;
let opening = null; // Of several that are opened at once, the last one counts.
let isDrawing = false, isStale = false;

const chosenFace = () => source.faces[source.chosen];
const asked = (face) => face.angles.map((angle, at) => (angle === face.start[at] ? null : angle));
const isEdited = (face, from = GAZE) => asked(face).slice(from).some((angle) => angle !== null);
const complain = (text) => ($("problem").textContent = text);

// Requests

async function put(path, body) {
  const response = await fetch(path, { method: "PUT", body }).catch(() => {
    throw new Error(STOPPED);
  });
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  throw new Error(typeof detail === "string" ? detail : FAILED, { cause: response.status });
}

async function putEdit(path) {
  const own = source, edit = { degrees: own.faces.map(asked), face: own.chosen };
  const json = () => JSON.stringify({ ...edit, key: own.key });
  const send = () => put(path, new Blob([json()], { type: "application/json" }));
  return send().catch(async (error) => {
    if (error.cause !== 410) throw error;
    own.key = (await own.load()).key; // The server has forgotten the picture.
    return send();
  });
}

async function open(name, stem, path, body) {
  const load = async () => (await put(path, await body)).json();
  const mine = (opening = { name, stem, load, chosen: 0 });
  complain("");
  render();
  try {
    Object.assign(mine, await load());
    if (opening !== mine) return;
    source = mine;
    source.faces.forEach(reset);
    showSource();
    draw();
  } catch (error) {
    if (opening !== mine) return;
    complain(error.message); // The last picture stays, with its edit.
  }
  opening = null;
  render();
}

function openPhoto(file) {
  if (file.size > settings.mostBytes) return complain(settings.tooLarge);
  // A copy, because the file may be gone or changed by the time that it is sent again.
  const body = file.arrayBuffer().catch(() => {
    throw new Error(`${file.name} cannot be read. Choose one photo.`);
  });
  const { name } = file;
  open(name, name.replace(/\.[^.]*$/, ""), `photo?${new URLSearchParams({ name })}`, body);
}

function openStrip() {
  const [subject, count] = settings.subjects[$("subject").selectedIndex];
  const row = $("row").valueAsNumber;
  if (!(Number.isInteger(row) && row >= 0 && row < count)) {
    return complain(`Type a row from 0 to ${count - 1} for ${subject}.`);
  }
  const query = new URLSearchParams({ subject, row });
  open(`${subject}, row ${row}`, `${subject}-${row}`, `strip?${query}`);
}

// One request at a time, and the last one always has the newest edit.
async function draw() {
  isStale = true;
  if (isDrawing) return;
  isDrawing = true;
  $("pictures").setAttribute("aria-busy", true);
  try {
    while (isStale) {
      isStale = false;
      const drawn = source, pictures = await (await putEdit("preview")).json();
      if (drawn === source) for (const id in pictures) $(id).src = pictures[id];
    }
    $("pictures").setAttribute("aria-busy", false);
  } catch (error) {
    complain(error.message);
  }
  isDrawing = false;
}

async function download() {
  const name = `${source.stem}-redirected.png`;
  change(() => {}); // If the last drawing failed, After catches up with what is saved.
  try {
    const href = URL.createObjectURL(await (await putEdit("download")).blob());
    create("a", { href, download: name }).click();
    setTimeout(URL.revokeObjectURL, 60_000, href);
  } catch (error) {
    complain(error.message);
  }
}

// Edits

function change(action, typedIn) {
  complain("");
  action();
  render(typedIn);
  draw();
}

function reset(face) {
  face.angles = [...face.start];
}

function setAngle(face, at, degrees) {
  const { angles, start, low, high } = face, other = at ^ 1;
  angles[at] = clamp(Math.round(degrees), low[at], high[at]);
  // Pitch and yaw share the model's reach, so the other one gives way.
  const rest = Math.floor(Math.sqrt(settings.reach ** 2 - (angles[at] - start[at]) ** 2));
  angles[other] = clamp(angles[other], start[other] - rest, start[other] + rest);
}

function lookAtCamera(face) {
  if (face.shut) return;
  const [pitch, yaw] = face.start, share = Math.min(1, settings.reach / Math.hypot(pitch, yaw));
  [pitch, yaw].forEach((angle, at) => setAngle(face, at, angle - Math.trunc(share * angle)));
}

function isAtLimit({ angles, start, low, high }, pair) {
  const both = [pair, pair + 1], turn = (at) => angles[at] - start[at];
  const isAtEnd = (at) => turn(at) && [low[at], high[at]].includes(angles[at]);
  return both.some(isAtEnd) || Math.hypot(...both.map(turn)) > settings.reach - 1;
}

// What is shown

function showSource() {
  const { faces } = source, isStrip = !faces[0].box, isSeveral = faces.length > 1;
  $("before").src = $("after").src = source.before;
  for (const id of ["eyes-before", "eyes-after"]) $(id).removeAttribute("src");
  $("face").replaceChildren(...faces.map((_, number) => new Option(number)));
  $("turning").open = isStrip;
  $("empty").hidden = true;
  $("editor").hidden = $("pictures").hidden = false;
  for (const part of all(".several")) part.hidden = !isSeveral;
  const numbered = isSeveral ? faces : [];
  for (const layer of all(".numbers")) layer.replaceChildren(...numbered.map(marker));
}

function marker({ box: [left, top, right, bottom] }, number) {
  const button = create("button", { onclick: () => change(() => (source.chosen = number)) });
  button.setAttribute("aria-label", `Face ${number}`);
  button.append(create("span", { textContent: number }));
  const shares = { left, top, width: right - left, height: bottom - top };
  for (const side in shares) button.style[side] = `${100 * shares[side]}%`;
  return button;
}

function advice() {
  if (opening) return `Reading ${opening.name}. Wait a moment.`;
  if (!source) return "";
  const { faces, name, chosen } = source, face = chosenFace(), isSeveral = faces.length > 1;
  const who = isSeveral ? `Face ${chosen} of ${name}` : name;
  const notes = [];
  if (face.shut) {
    notes.push(`${who} has a shut eye, which cannot be turned. Choose another picture.`);
  } else if (isAtLimit(face, GAZE) || isAtLimit(face, HEAD)) {
    notes.push(`${who}: the model can go no further. Move a slider back, or press Download.`);
  } else if (isEdited(face)) {
    notes.push(`${who}: press Download to save the result at full size.`);
  } else if (face.start[0] || face.start[1]) {
    notes.push(`${who} is unchanged. Press “Look at the camera”, or move a slider.`);
  } else {
    notes.push(`${who} looks at the camera already. Move a slider to make it look elsewhere.`);
  }
  if (face.doubt && !face.shut) {
    notes.push(`It may not come out well (${face.doubt}), so check the close-up.`);
  }
  if (isSeveral) notes.push("Click another face to edit that one.");
  if (face.box && faces.some((each) => isEdited(each, HEAD))) {
    notes.push("A new head pose gives only the eye strip. Press Reset to get the photo back.");
  }
  return notes.join(" ");
}

function render(typedIn) {
  $("note").textContent = advice();
  if (!source) return;
  const face = chosenFace();
  $("face").selectedIndex = source.chosen;
  $("angles").disabled = face.shut;
  inputs.forEach((both, at) => {
    for (const input of both) {
      Object.assign(input, { min: face.low[at], max: face.high[at] });
      if (input !== typedIn) input.value = face.angles[at];
    }
  });
  for (const layer of all(".numbers")) {
    all("button", layer).forEach((one, n) => one.setAttribute("aria-pressed", n === source.chosen));
  }
  all(".numbers")[1].hidden = source.faces.some((each) => isEdited(each, HEAD));
}

// Controls

// A slider and a box for each angle, in the order of a face's angles.
const inputs = ["Gaze", "Head"].flatMap((part) => {
  const pair = $(part.toLowerCase());
  pair.append($("pair").content.cloneNode(true));
  return ["pitch", "yaw"].map((axis, at) => {
    const [slider, box] = ["range", "number"].map((type) => all(`[type=${type}]`, pair)[at]);
    for (const input of [slider, box]) input.setAttribute("aria-label", `${part} ${axis}`);
    return [slider, box];
  });
});

inputs.forEach(([slider, box], at) => {
  const take = ({ valueAsNumber }, typedIn) =>
    change(() => setAngle(chosenFace(), at, valueAsNumber), typedIn);
  slider.oninput = () => take(slider);
  box.oninput = () => box.validity.valid && take(box, box);
  box.onchange = () => {
    if (box.validity.valid) return;
    if (box.value) take(box);
    else render();
    const name = box.getAttribute("aria-label"), { value, min, max } = box;
    complain(`${name} is ${value}. Type a whole number from ${min} to ${max} to change it.`);
  };
});

$("choose").onclick = () => $("photo").click();
$("photo").onchange = ({ target }) => {
  if (target.files.length) openPhoto(target.files[0]);
  target.value = ""; // Otherwise choosing the same file again would do nothing.
};
document.ondragover = (event) => event.preventDefault();
document.ondragstart = (event) => event.preventDefault(); // A dragged preview would be opened.
document.ondrop = (event) => {
  event.preventDefault();
  const { files } = event.dataTransfer;
  if (files.length === 1) openPhoto(files[0]);
  else complain("Drop one photo's file. For a whole folder, use `gaze redirect`.");
};
$("strips").onsubmit = (event) => {
  event.preventDefault();
  openStrip();
};
$("face").onchange = () => change(() => (source.chosen = $("face").selectedIndex));
$("contact").onclick = () => change(() => lookAtCamera(chosenFace()));
$("everyone").onclick = () => change(() => source.faces.forEach(lookAtCamera));
$("reset-face").onclick = () => change(() => reset(chosenFace()));
$("reset").onclick = () => change(() => source.faces.forEach(reset));
$("download").onclick = download;

$("model").textContent = settings.model;
$("turning").hidden = !settings.turnsHead;
$("subject").append(...settings.subjects.map(([subject]) => new Option(subject)));
$("strips").hidden = !settings.subjects.length;
if (settings.subjects.length) openStrip();
