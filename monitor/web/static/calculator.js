"use strict";
// The calculator's form. The server does all the arithmetic; sliders only write into their fields.

const form = document.querySelector(".calculator form");
const fields = form.elements;
const sliders = [...form.querySelectorAll("input[type=range]")];
const byId = (id) => document.getElementById(id);
const BAND_TONES = ["good", "busy", "warn", "bad"];
const COUNT_EXAMPLES = {
  difference: { threshold: "0.5pp", prior_mean: "0pp", prior_sd: "2pp" },
  ratio: { threshold: "1.05", prior_mean: "1", prior_sd: "0.2" },
};
const SCALES = {
  difference: { there: (value) => value, back: (value) => value },
  ratio: { there: Math.log, back: Math.exp },
  correlation: { there: Math.atanh, back: Math.tanh },
};

const tracks = new Map(); // by slider: its ends, on its scale
let offsets = {}; // of the interval's ends from a sliding estimate, kept so that rounding does not add up
let latest = null;
let asking = false;
let askAgain = false;
let heldRange = null; // while a slider moves, the axis only widens, so that the curve is seen to move

const family = () => (fields.measure.value.endsWith("ratio") ? "ratio" : fields.measure.value);

// A field's amount and unit. A percentage of a ratio is read as the ratio, or as its log for a spread.
function quantity(name) {
  const [, digits = "", unit = ""] = /^(.*?)(pp|%)?$/.exec(fields[name]?.value.replace(/[\s,]/g, "").replace("−", "-") ?? "");
  const amount = Number(digits || (family() === "ratio" ? 1 : 0));
  if (unit !== "%" || family() !== "ratio") return { amount, unit };
  return { amount: name === "prior_sd" ? Math.log1p(amount / 100) : 1 + amount / 100, unit: "" };
}

function effectTrack(amount, unit) {
  const scale = SCALES[family()];
  const peers = ["estimate", "threshold", "lower", "upper"].filter((name) => fields[name]?.matches(":enabled"));
  const sizes = [amount, ...peers.map((name) => quantity(name).amount)].map((value) => Math.abs(scale.there(value)));
  const least = fields.estimate ? 0 : family() === "ratio" ? 0.4 : unit ? 3 : 0.03;
  const reach = 2 * Math.max(least, ...sizes.filter(Number.isFinite)) || 1;
  return { ...scale, low: -reach, high: reach };
}

function track(slider) {
  const name = slider.dataset.for;
  const { amount, unit } = quantity(name);
  const logs = (low, high) => ({ ...SCALES.ratio, low: Math.log(low), high: Math.log(high) });
  const total = () => quantity(name.replace("events", "n")).amount;
  const ends = {
    effect: () => effectTrack(amount, unit),
    spread: () => logs(amount / 8, amount * 8),
    count: () => ({ ...logs(Math.max(amount / 8, 1), amount * 8), whole: true }),
    events: () => ({ ...SCALES.difference, low: 0, high: Math.min(total(), 2 * amount + 20), whole: true }),
    "one-tailed": () => logs(Math.min(amount, 1e-4), 0.49),
    "two-tailed": () => logs(Math.min(amount, 1e-4), 0.99),
  };
  return { ...ends[slider.dataset.kind](), amount, unit };
}

function placeSliders() {
  for (const slider of sliders) {
    const found = track(slider);
    const share = (found.there(found.amount) - found.low) / (found.high - found.low);
    tracks.set(slider, found);
    slider.disabled = !Number.isFinite(share);
    slider.value = share * slider.max;
    slider.setAttribute("aria-valuetext", fields[slider.dataset.for].value);
  }
}

function write(name, position, { back, low, high, whole, unit }) {
  const value = back(position);
  const step = Math.abs(back(position + (high - low) / 200) - value);
  const places = Math.min(Math.max(Math.ceil(-Math.log10(step)), 0), 100);
  fields[name].value = `${Number(value.toFixed(whole ? 0 : places))}${unit}`;
}

function slide(slider) {
  const name = slider.dataset.for;
  const along = tracks.get(slider);
  const at = (field) => along.there(quantity(field).amount);
  const before = at(name);
  write(name, along.low + ((along.high - along.low) * slider.value) / slider.max, along);
  slider.setAttribute("aria-valuetext", fields[name].value);
  if (name !== "estimate" || !fields.lower.matches(":enabled")) return;
  for (const end of ["lower", "upper"]) { // an estimate takes its interval with it
    offsets[end] ??= at(end) - before;
    write(end, at(name) + offsets[end], along);
  }
}

function switchFields() {
  for (const group of form.querySelectorAll("[data-given]")) group.disabled = group.dataset.given !== fields.given.value;
  byId("prior").disabled = !byId("use-prior").checked;
}

function draw() {
  if (!latest) return;
  const { chart } = latest.shown;
  if (heldRange && chart.x.range) {
    heldRange = chart.x.range = [Math.min(heldRange[0], chart.x.range[0]), Math.max(heldRange[1], chart.x.range[1])];
  }
  drawChart(document.querySelector("#answer figure"), chart);
}

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

function show(answer) {
  byId("problem").hidden = !answer.error;
  byId("answer").hidden = Boolean(answer.error);
  byId("problem").textContent = answer.error ?? "";
  latest = answer.error ? null : answer;
  if (!latest) return;
  const { percent, band, name, advice, rows } = answer.shown;
  const texts = { inequality: answer.inequality, percent, band: name, advice };
  for (const [id, text] of Object.entries(texts)) byId(id).textContent = text;
  byId("band").className = `badge ${BAND_TONES[band]}`;
  byId("rows").replaceChildren(...rows.map(([term, value]) => element("div", element("dt", term), element("dd", value))));
  draw();
}

function query() {
  const inputs = new URLSearchParams(new FormData(form));
  inputs.delete("given");
  return `?${inputs}`;
}

// One question at a time, and then the newest.
async function ask() {
  askAgain = asking;
  if (asking) return;
  asking = true;
  const asked = (byId("permalink").search = query());
  try {
    show(await (await fetch(`${location.origin}/api/calculator${asked}`, { headers: { "X-Typing": "yes" } })).json());
  } catch {
    show({ error: "The server did not answer. Is it still running?" });
  }
  asking = false;
  if (askAgain) ask();
}

let measured = family();
let remembering;
form.addEventListener("input", ({ target }) => {
  if (measured !== family()) {
    measured = family();
    for (const [name, value] of Object.entries(COUNT_EXAMPLES[measured])) fields[name].value = value;
  }
  if (target.dataset.for !== "estimate") offsets = {};
  if (tracks.has(target)) {
    heldRange = latest?.shown.chart.x.range;
    slide(target);
  } else {
    heldRange = null;
    switchFields();
    placeSliders();
  }
  ask();
  clearTimeout(remembering); // browsers limit how often the address may change
  remembering = setTimeout(() => history.replaceState(null, "", query()), 200);
});
form.addEventListener("focusout", ({ target }) => tracks.has(target) && placeSliders());
form.addEventListener("submit", (event) => event.preventDefault());
darkMode.addEventListener("change", draw);

switchFields();
placeSliders();
ask();
