// What every part of the page shares. Nothing here or elsewhere writes HTML, so names stay text.

export const $ = (id) => document.getElementById(id);

export function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

export const wrap = (deg) => ((deg % 360) + 360) % 360;
export const degrees = (deg) => `${String(wrap(Math.round(deg))).padStart(3, "0")}°`;
export const megahertz = (hz) => (hz / 1e6).toFixed(4);
export const hertz = (hz) => (hz < 995 ? `${Math.round(hz)} Hz` : `${Number((hz / 1e3).toPrecision(2))} kHz`);
export const metres = (m) => (m < 995 ? `${Math.round(m)} m` : `${(m / 1e3).toFixed(m < 1e4 ? 2 : 1)} km`);

export function duration(s) {
  if (s < 1) return `${(s * 1e3).toFixed(s < 0.01 ? 2 : 0)} ms`;
  return s < 100 ? `${Math.round(s)} s` : s < 6e3 ? `${Math.round(s / 60)} min` : `${Math.round(s / 3600)} h`;
}

// Clockwise from north or, where there is no heading, from the array's front.
export const direction = (row) => row.bearing_deg ?? wrap(-row.azimuth_deg);
export const colour = (deg, light = 60) => `hsl(${deg} 85% ${light}%)`;

export function bearingText(row) {
  if (row.azimuth_deg === null) return "none";
  const sigma = row.sigma_deg === null ? "" : ` ±${Math.max(row.sigma_deg, 0.1).toFixed(row.sigma_deg < 9.95 ? 1 : 0)}`;
  return degrees(direction(row)) + (row.bearing_deg === null ? " rel" : "") + sigma;
}

// The other direction that a line array allows, or null.
export function mirror(row, state) {
  if (state.broadside_deg === null) return null;
  return wrap(direction(row) + 2 * (row.azimuth_deg - state.broadside_deg) + 180);
}

export const isOnAir = (row) => row.age_s < 1.5;

// Whether a fix, or another station's bearing, is at this emitter's frequency.
export function isOnChannel(emitter, { freq_hz }) {
  const reach = Math.max(emitter.bandwidth_hz, 4e3);
  return freq_hz > emitter.freq_low_hz - reach && freq_hz < emitter.freq_high_hz + reach;
}

// A cleared canvas that is sharp on any screen, and is drawn on in CSS pixels.
export function blank(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  Object.assign(pen, { font: "12px system-ui, sans-serif", textAlign: "center", textBaseline: "middle" });
  return { pen, width, height };
}
