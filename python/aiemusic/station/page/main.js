// The link to the station, the lists, the controls and the sound.
import { drawGround, drawPlaces } from "./map.js";
import { drawCompass, drawSpectrum, frequencyAt } from "./plots.js";
import {
  $, bearingText, colour, degrees, direction, duration, element, hertz,
  isOnAir, isOnChannel, megahertz, metres, wrap,
} from "./show.js";

const LOST_MS = 4000, RETRY_MS = 1000, MAP_MS = 1500, NOTICE_MS = 6000;
const FOUND_ROWS = 200, NEAR_HZ = 5e3;
const SOUND_LEAD_S = 0.25; // of sound in hand, against a link that stutters
let state = null, noticeTimer = 0;

function notice(text, lastsMs = NOTICE_MS) {
  clearTimeout(noticeTimer);
  Object.assign($("notice"), { textContent: text, hidden: !text });
  if (lastsMs) noticeTimer = setTimeout(() => notice("", 0), lastsMs);
}

async function ask(path, options = {}) {
  const answer = await fetch(`api/${path}`, { signal: AbortSignal.timeout(30e3), ...options });
  if (answer.status === 401 && !$("login").open) $("login").showModal();
  if (!answer.ok) throw new Error(await answer.text());
  return answer;
}
const get = async (path, options) => (await ask(path, options)).json();
const complain = (error) => notice(error.message);

function control(values) {
  const headers = { "Content-Type": "application/json" };
  return get("control", { method: "POST", headers, body: JSON.stringify(values) }).then(showState, complain);
}

const socketTo = (path) => new WebSocket(new URL(`api/${path}`, location.href).href.replace("http", "ws"));

// A phone that leaves the network is not told so, and silence must count as a loss too.
async function connect() {
  let socket = null, watchdog = 0;
  const lose = () => {
    clearTimeout(watchdog);
    if (socket) Object.assign(socket, { onclose: null, onmessage: null }).close();
    document.body.classList.add("lost");
    notice("No link to the station. Trying again.", 0);
    stopSound();
    setTimeout(connect, RETRY_MS);
  };
  try {
    showState(await get("state", { signal: AbortSignal.timeout(LOST_MS) }));
  } catch {
    return lose();
  }
  document.body.classList.remove("lost");
  notice("", 0);
  watchdog = setTimeout(lose, LOST_MS);
  socket = Object.assign(socketTo("live"), { onclose: lose });
  socket.onmessage = ({ data }) => {
    clearTimeout(watchdog);
    watchdog = setTimeout(lose, LOST_MS);
    const message = JSON.parse(data);
    if (message.state) showState(message.state);
    else drawSpectrum(message.spectrum, followed());
  };
}

async function keepMap() {
  if (state && $("map").clientWidth) await get("map").then(drawGround, () => {});
  setTimeout(keepMap, MAP_MS);
}

const followed = () => state.emitters.find((row) => row.emitter === state.follow);
const press = (button, on) => button.setAttribute("aria-pressed", Boolean(on));

// Elements are kept from one state to the next, or a tap could begin on one and end on another.
function showEach(parent, items, keyOf, make, fill) {
  const old = new Map([...parent.children].map((child) => [child.dataset.key, child]));
  items.forEach((item, place) => {
    const key = String(keyOf(item, place)), child = old.get(key) ?? make(item);
    old.delete(key);
    child.dataset.key = key;
    fill(child, item);
    if (parent.children[place] !== child) parent.insertBefore(child, parent.children[place] ?? null);
  });
  old.forEach((child) => child.remove());
}

function fillRow(line, row, texts, note = "") {
  texts.forEach((text, n) => {
    const cell = line.cells[n] ?? line.insertCell();
    if (!cell.firstChild) cell.append(element("span"), element("small"));
    cell.firstChild.textContent = text;
  });
  const flags = row.status === "ok" ? "" : row.status.replaceAll("_", " ").replaceAll("+", ", ");
  line.cells[0].lastChild.textContent = [note, flags].filter(Boolean).join(", ");
  line.style.setProperty("--colour", colour(direction(row)));
}

function showState(news) {
  const before = state;
  state = news;
  document.title = $("name").textContent = state.name;
  showEach($("health"), state.health, (_, place) => place, () => element("button"), (chip, { name, level, text }) => {
    Object.assign(chip, { textContent: level === "ok" ? name : `${name}: ${text}`, className: level, title: text });
    chip.onclick = () => notice(`${name}: ${text}`);
  });
  if (state.freq_hz !== before?.freq_hz && document.activeElement !== $("freq")) $("freq").value = state.freq_hz / 1e6;
  if (state.gain_db !== before?.gain_db) $("gain").value = state.gain_db;
  $("freq").disabled = $("gain").disabled = state.gain_db === null;
  $("scan").hidden = state.scan === null;
  $("calibrate").hidden = !state.can_calibrate;
  press($("scan"), state.scan);

  const rows = [...state.emitters].sort((a, b) => a.freq_low_hz - b.freq_low_hz);
  rows.sort((a, b) => (a.age_s > 60) - (b.age_s > 60)); // what has long been silent goes last
  showEach($("emitters"), rows, (row) => row.emitter, makeEmitterRow, (line, row) => {
    const width = row.bandwidth_hz === null ? "" : hertz(row.bandwidth_hz);
    const heard = isOnAir(row) ? "now" : duration(row.age_s ?? 0);
    const note = row.kind === "pulsed" ? "pulsed" : row.freq_high_hz > row.freq_low_hz ? "hops" : "";
    fillRow(line, row, [megahertz(row.freq_hz), bearingText(row), width, Math.round(row.power_db), heard], note);
    line.className = row.emitter === state.follow ? "followed" : isOnAir(row) ? "" : "silent";
  });
  showHunt();
  showPlayer();
}

function makeEmitterRow({ emitter }) {
  const line = Object.assign(element("tr"), { tabIndex: 0 });
  line.onclick = () => follow(emitter === state.follow ? 0 : emitter);
  line.onkeydown = ({ key }) => key === "Enter" && line.click();
  return line;
}

function turnText(deg) {
  const turn = Math.round(wrap(deg + 180) - 180);
  return turn ? `${Math.abs(turn)}° to the ${turn > 0 ? "right" : "left"}` : "dead ahead";
}

// With none followed, it shows the best fix's emitter, or else the strongest.
function showHunt() {
  const onAir = state.emitters.filter(isOnAir).sort((a, b) => b.power_db - a.power_db);
  const [best] = state.fixes;
  const subject = followed() ?? (best && state.emitters.find((row) => isOnChannel(row, best))) ?? onAir[0];
  const fix = subject ? state.fixes.find((one) => isOnChannel(subject, one)) : best;
  const silence = subject && !isOnAir(subject) ? `, ${duration(subject.age_s ?? 0)} ago` : "";
  $("subject").textContent = subject ? `${megahertz(subject.freq_hz)} MHz${silence}` : "Nothing on the air";
  $("bearing").textContent = subject ? bearingText(subject) : "";
  const ahead = state.heading_deg;
  $("relative").textContent = subject && ahead !== null ? turnText(direction(subject) - ahead) : "";
  const hasWay = fix && fix.distance_m !== null;
  $("distance").textContent = hasWay ? `◆ ${metres(fix.distance_m)}` : "";
  const motion = fix?.speed_m_s ? `, moving ${fix.speed_m_s.toFixed(1)} m/s toward ${degrees(fix.course_deg)}` : "";
  const way = hasWay ? `Fix at ${degrees(fix.bearing_deg)}, ±${metres(fix.major_m)}${motion}` : "No fix yet";
  const doubt = subject && state.doubts.find((one) => isOnChannel(subject, one));
  $("direction").textContent = doubt ? `${way}: ${doubt.text}` : way;
  drawCompass(state, subject, fix);
  drawPlaces(state, subject, fix);
}

// A browser makes no sound before a tap, so the context is made in one.
let speakers = null, soundLink = null, wantsSound = true, playedToS = 0;

function wakeSpeakers() {
  speakers ??= new AudioContext();
  speakers.resume();
}

function follow(emitter) {
  wakeSpeakers();
  control({ follow: emitter });
}

function stopSound() {
  soundLink?.close();
  soundLink = null;
}

function showPlayer() {
  const row = followed(), isAudible = row && wantsSound && speakers;
  $("player").hidden = !row;
  $("following").textContent = row ? `${megahertz(row.freq_hz)} MHz` : "";
  press($("sound"), isAudible);
  for (const mode of ["fm", "am"]) press($(mode), state.mode === mode);
  if (!isAudible) stopSound();
  else if (!soundLink || soundLink.readyState === WebSocket.CLOSED) {
    soundLink = Object.assign(socketTo("audio"), { binaryType: "arraybuffer", onmessage: play });
  }
}

function play({ data }) {
  const samples = new Int16Array(data), nowS = speakers.currentTime, row = followed();
  if (playedToS > nowS + 4 * SOUND_LEAD_S || !row || !isOnAir(row)) return; // the last is the squelch
  const buffer = speakers.createBuffer(1, samples.length, state.audio_rate);
  buffer.copyToChannel(Float32Array.from(samples, (value) => value / 32768), 0);
  const source = new AudioBufferSourceNode(speakers, { buffer });
  source.connect(speakers.destination);
  if (playedToS < nowS) playedToS = nowS + SOUND_LEAD_S;
  source.start(playedToS);
  playedToS += buffer.duration;
}

// A decimal comma is taken too, since some phones offer no point.
function typed(id) {
  const text = $(id).value.trim(), value = Number(text.replace(",", "."));
  if (!Number.isFinite(value)) throw new Error(`"${text}" is not a number`);
  return text ? value : null;
}

function searchQuery() {
  const seconds = (id) => ($(id).value ? new Date($(id).value) / 1e3 : "");
  const near = typed("near"), edge = (side) => (near === null ? "" : near * 1e6 + side * NEAR_HZ);
  return new URLSearchParams({ since_s: seconds("since"), until_s: seconds("until"), low_hz: edge(-1), high_hz: edge(1) });
}

async function search() {
  const rows = await get(`history?${searchQuery()}&limit=${FOUND_ROWS}`);
  showEach($("found"), rows, (_, place) => place, () => element("tr"), (line, row) => {
    const began = new Date(row.time_s * 1e3).toLocaleString([], { dateStyle: "short", timeStyle: "medium", hour12: false });
    const texts = [began, duration(row.end_s - row.time_s), megahertz(row.freq_hz), bearingText(row), Math.round(row.power_db)];
    fillRow(line, row, texts, row.num_pulses ? `${row.num_pulses} pulses` : "");
  });
  $("count").textContent = rows.length < FOUND_ROWS ? `${rows.length} found` : `The latest ${FOUND_ROWS}. CSV has them all.`;
}

// The search is tried first, so that a refusal shows here and not in place of the page.
async function download(form) {
  const path = `history.${form}?${searchQuery()}`;
  await (await ask(path)).body.cancel();
  Object.assign(element("a"), { href: `api/${path}`, download: "" }).click();
}

function showTab(tab) {
  document.body.dataset.tab = tab;
  for (const button of document.querySelectorAll("nav button")) press(button, button.dataset.tab === tab);
  if (tab === "history") search().catch(complain);
  if (tab === "hunt") navigator.wakeLock?.request().catch(() => {});
}

async function logIn(token) {
  await ask("login", { method: "POST", headers: { Authorization: `Bearer ${token.trim()}` } });
  $("login").close();
}

function onSubmit(form, action) {
  form.onsubmit = (event) => {
    event.preventDefault();
    action().catch(complain);
  };
}

onSubmit($("tuner"), async () => {
  const [mhz, gain_db] = [typed("freq"), typed("gain")], freq_hz = mhz === null ? null : Math.round(mhz * 1e6);
  await control({ freq_hz: freq_hz === state.freq_hz ? null : freq_hz, gain_db: gain_db === state.gain_db ? null : gain_db });
});
onSubmit($("search"), search);
onSubmit($("login").firstElementChild, () => logIn($("token").value).catch(() => {
  Object.assign($("token"), { value: "", placeholder: "That is not it" });
}));
$("scan").onclick = () => control({ scan: !state.scan });
$("calibrate").onclick = () => confirm("Is one signal fed to every channel, through a splitter?") && control({ calibrate: true });
$("release").onclick = () => follow(0);
$("sound").onclick = () => {
  wantsSound = !speakers || !wantsSound;
  wakeSpeakers();
  showPlayer();
};
for (const mode of ["fm", "am"]) $(mode).onclick = () => control({ mode });
for (const form of ["csv", "geojson", "kml"]) $(form).onclick = () => download(form).catch(complain);
for (const button of document.querySelectorAll("nav button")) button.onclick = () => showTab(button.dataset.tab);
for (const plot of [$("spectrum"), $("waterfall")]) {
  plot.onclick = ({ offsetX }) => {
    const [hz, fingerHz] = [offsetX, offsetX + 24].map((px) => frequencyAt(px / plot.clientWidth));
    const miss = (row) => Math.abs(row.freq_hz - hz) - row.bandwidth_hz / 2;
    const near = state.emitters.filter((row) => miss(row) < fingerHz - hz);
    near.sort((a, b) => isOnAir(b) - isOnAir(a) || miss(a) - miss(b));
    if (near.length) follow(near[0].emitter);
  };
}

showTab("band");
connect();
keepMap();
