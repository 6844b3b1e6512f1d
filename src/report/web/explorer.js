// The explorer. Its state is the address's query, and its answers come from /api.
"use strict";

const results = document.getElementById("results");
const trouble = document.getElementById("trouble");
const each = (selector, act) => document.querySelectorAll(selector).forEach(act);
const BASIS_MEANINGS = {
  calibrated: "rows like this were measured on this device",
  extrapolated: "this device was measured, but not like this",
  specification: "no such rows of this device",
};
let view = "gemm";
let latestRequest = 0;
let draw = () => {};

async function ask(route, fields = {}, config = "") {
  const response = await fetch(`/api/${route}?${new URLSearchParams(fields)}`, config ? { method: "POST", body: config } : {});
  const body = await response.json();
  if (!response.ok) throw Object.assign(new Error(body.error), { field: body.field });
  return body;
}

function only(fields, names) {
  return Object.fromEntries(Object.entries(fields).filter(([name]) => names.split(" ").includes(name)));
}

function tableOf(title, rows, columns, note) {
  const cellOf = (row, column) => (typeof column === "function" ? column(row) : row[column]);
  return { title, note, columns: Object.keys(columns), rows: rows.map((row) => Object.values(columns).map((column) => cellOf(row, column))) };
}

function addFigures(answer, notes) {
  const card = Object.assign(add(results, "div", "card wide"), { id: "prediction" });
  const figures = add(card, "div", "figures");
  const range = (low, high) => (low === null ? "" : `90%: ${showNumber(low)} to ${showNumber(high)}`);
  const amount = (value, unit) => (value === null ? "unknown" : `${showNumber(value)} ${unit}`);
  for (const [name, value, detail] of [
    ["Time", amount(answer.pred_runtime_ms, "ms"), range(answer.pred_runtime_lo_ms, answer.pred_runtime_hi_ms)],
    ["Power", amount(answer.pred_power_w, "W"), `${range(answer.pred_power_lo_w, answer.pred_power_hi_w)} (${answer.power_basis})`],
    ["Energy", amount(answer.pred_energy_j, "J"), range(answer.pred_energy_lo_j, answer.pred_energy_hi_j)],
    ["Throughput", amount(answer.pred_tflops, "TFLOP/s"), `${answer.pred_tflops ? `${Math.round(100 * answer.pred_peak_share)}% of the peak; ` : ""}bound by ${answer.pred_bound}`],
    ["Basis", answer.basis, BASIS_MEANINGS[answer.basis]],
  ]) {
    const figure = add(figures, "div");
    add(figure, "span", "note", name);
    add(figure, "strong", "", value);
    add(figure, "span", "note", detail);
  }
  notes.forEach((note) => add(card, "p", "error", note));
}

async function gemmView(fields) {
  const problem = "m n k device dtype layout regime timer weights power-limit";
  const prediction = await ask("predict", only(fields, `${problem} kernel tile`));
  const tuning = only(fields, fields.kernel === "vendor" ? problem : `${problem} kernel`);
  const [charts, ranking, advice] = await Promise.all([
    ask("charts", fields),
    ask("tune", { ...tuning, top: 6 }).catch((error) => ({ rows: [], notes: [error.message] })),
    ask("advise", only(fields, `${problem} kernel tile`)),
  ]);
  return () => {
    addFigures(prediction.rows[0], prediction.notes);
    charts.rows.forEach((chart) => addChart(results, chart));
    addTable(results, tableOf("The best tiles", ranking.rows, {
      Kernel: (row) => row.kernel.split("_")[0],
      Tile: (row) => (row.tile_m ? `${row.tile_m}x${row.tile_n}x${row.tile_k}` : null),
      Stages: "stages", Warps: "p_warps", "Split-K": "split_k", "Time (ms)": "pred_runtime_ms", Basis: "basis",
    }, ranking.rows.length > 0 ? "" : ranking.notes[0]), false);
    addTable(results, tableOf("Dimension advice", advice.rows, { Change: "change", "Gain (times)": "gain", Because: "reason" },
      advice.rows.length > 0 ? "" : "No nearby size runs 3% better."), false);
  };
}

async function operationView({ axis, ...fields }) {
  const [prediction, charts] = await Promise.all([ask("predict", fields), ask("charts", { ...fields, axis })]);
  return () => {
    addFigures(prediction.rows[0], prediction.notes);
    charts.rows.forEach((chart) => addChart(results, chart));
  };
}

async function networkView(fields) {
  const { rows, notes } = await ask("compare", fields);
  const unit = rows[0].throughput_unit;
  const work = unit.split("/")[0];
  const fitting = rows.filter((row) => row.fits);
  const nameOf = (row) => `${row.device}${row.power_limit_w ? ` at ${row.power_limit_w} W` : ""}${row.sm_clock_mhz ? ` at ${row.sm_clock_mhz} MHz` : ""}`;
  const devices = [...new Set(fitting.map(nameOf))].slice(0, 8);
  const against = (title, column, label, guides = []) => ({
    kind: "plot", title, x: { label: "GPUs" }, y: { label },
    note: fitting.length < rows.length ? "What does not fit in memory is left out." : "",
    series: [...guides, ...devices.map((name) => ({
      name, style: "line",
      points: fitting.filter((row) => nameOf(row) === name).map((row) => [row.gpus, row[column]]).sort((left, right) => left[0] - right[0]),
    }))],
  });
  // Each device's first row. One that takes no power limit has no curve.
  const firsts = fitting.filter((row, at) => fitting.findIndex((other) => other.device === row.device) === at).slice(0, 4);
  const job = only(fields, "network mode dtype stack seq link host-power");
  const sweeps = await Promise.all(firsts.map((row) => ask("limits", { ...job, device: row.device, gpus: row.gpus, batch: row.batch }).catch(() => null)));
  const most = Math.max(...rows.map((row) => row.gpus));
  return () => {
    if (fitting.length > 0) {
      addChart(results, against("Throughput", "throughput", `Throughput (${unit})`));
      addChart(results, against("Scaling", "pred_speedup", "Speed-up over one GPU (times)", [{ name: "Ideal", style: "guide", points: [[1, 1], [most, most]] }]));
    }
    sweeps.forEach((sweep) => sweep?.section.charts.forEach((chart) => addChart(results, chart)));
    addTable(results, tableOf("All results", rows, {
      Device: nameOf, GPUs: "gpus", "Step (ms)": "pred_step_ms", [unit]: "throughput",
      "90% interval": (row) => `${showNumber(row.throughput_lo)} to ${showNumber(row.throughput_hi)}`,
      [`${work}/J`]: "throughput_per_w", [`${work}/USD`]: "throughput_per_usd", "Memory (GB)": "memory_gb", Fits: "fits",
      "Within the best's interval": "within_interval_of_best", Basis: "basis",
    }, notes.join(" ")));
  };
}

async function planView({ pasted, config, ...fields }) {
  const { section } = await ask(view, pasted ? fields : { config, ...fields }, pasted);
  return () => {
    add(results, "p", "note wide", section.note);
    section.tables.forEach((table) => addTable(results, table));
    section.charts.forEach((chart) => addChart(results, chart));
  };
}

const VIEWS = { gemm: gemmView, attention: operationView, experts: operationView, collective: operationView, network: networkView, serving: planView, training: planView };

function showError(form, error) {
  each("form .error", (message) => message.remove());
  each("[aria-invalid]", (input) => input.removeAttribute("aria-invalid"));
  const field = error && error.field ? form.elements.namedItem(error.field === "config" && form.elements.pasted.value ? "pasted" : error.field) : null;
  if (field) add(field.parentNode, "span", "error", error.message).setAttribute("role", "alert");
  if (field) field.setAttribute("aria-invalid", "true");
  trouble.textContent = error && !field ? error.message : "";
  results.classList.toggle("stale", Boolean(error));
}

async function update() {
  const form = document.getElementById(view);
  each("form", (one) => one.toggleAttribute("hidden", one !== form));
  each("nav button", (button) => button.setAttribute("aria-pressed", button.dataset.view === view));
  const fields = Object.fromEntries([...new FormData(form)].filter(([, value]) => value.trim() !== ""));
  // A pasted config is too long for an address.
  history.replaceState(null, "", `?${new URLSearchParams(Object.entries({ view, ...fields }).filter(([name]) => name !== "pasted"))}`);
  const request = ++latestRequest;
  try {
    const drawView = await VIEWS[view](fields);
    // A slower answer to an earlier question must not replace this one's.
    if (request !== latestRequest) return;
    showError(form, null);
    draw = () => {
      results.replaceChildren();
      drawView();
    };
    draw();
  } catch (error) {
    if (request === latestRequest) showError(form, error);
  }
}

async function start() {
  const [devices, networks] = await Promise.all([ask("devices"), ask("networks")]);
  const lists = { device: devices.rows.map((row) => row.device), network: networks.rows.map((row) => row.network) };
  for (const select of document.querySelectorAll("select")) {
    for (const choice of select.dataset.choices?.split(" ") ?? lists[select.name]) select.add(new Option(choice, choice, false, choice === select.dataset.usual));
  }
  const state = new URLSearchParams(location.search);
  view = Object.hasOwn(VIEWS, state.get("view")) ? state.get("view") : "gemm";
  for (const field of document.getElementById(view).elements) {
    const value = state.get(field.name);
    if (value === null) continue;
    if (field.options && ![...field.options].some((option) => option.value === value)) field.add(new Option(value));
    field.value = value;
  }
  each("form", (form) => Object.assign(form, { oninput: update, onsubmit: (event) => event.preventDefault() }));
  each("nav button", (button) => button.addEventListener("click", () => {
    view = button.dataset.view;
    results.replaceChildren();
    update();
  }));
  whenWidthChanges(() => draw());
  update();
}

start().catch((error) => trouble.replaceChildren(error.message));
