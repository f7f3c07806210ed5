// What every page's charts share. Users' text reaches the page as text nodes, and plotly through `literal`.
const DATA = JSON.parse(document.getElementById("payload").textContent);
const INK = "#1b2230", MUTED = "#586173", GRID = "#eceef2", CAUTION = "#b84a00";
const MARGIN = { l: 54, r: 12, t: 24, b: 46 };
const GLYPHS = {
  circle: "●", "triangle-up": "▲", diamond: "◆", square: "■", pentagon: "⬟", "triangle-down": "▼", hexagon: "⬢",
  cross: "✚", star: "★", x: "✖", "triangle-left": "◀", "triangle-right": "▶", hexagon2: "⬣",
};

// What the reader has chosen, which outlives a reload.
const view = { pair: 0, constraints: {}, zooms: {}, ...history.state };

const byId = (id) => document.getElementById(id);
// An exact tie goes to the even digit, as in the figures that Python wrote into the page.
const FORMATS = Object.fromEntries(Object.entries(DATA.units).map(([metric, { decimals }]) => [metric, new Intl.NumberFormat("en", {
  minimumFractionDigits: decimals, maximumFractionDigits: decimals, roundingMode: "halfEven", signDisplay: "negative", useGrouping: false,
})]));
// Charts and inputs work in the unit that the reader sees, such as percent.
const scaled = (metric, value) => DATA.units[metric].scale * value;
const withUnit = (metric, value) =>
  (value === undefined ? "unmeasured" : FORMATS[metric].format(scaled(metric, value).toFixed(20)) + DATA.units[metric].symbol);
const titleWithUnit = (metric) => [DATA.titles[metric], DATA.units[metric].symbol].filter(Boolean).join(", ");
const higherIsBetter = (metric) => DATA.higherIsBetter.includes(metric);
const cost = (metric, value) => (higherIsBetter(metric) ? -value : value);
// plotly reads tags in its text, and %{...} in hover text.
const literal = (text) => String(text).replace(/[&<>%$]/g, (sign) => `&#${sign.charCodeAt(0)};`);

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat(Infinity).filter((child) => child !== null && child !== undefined && child !== false));
  return node;
}

function tabs(container, labels, chosen, onChoose) {
  const press = (index) => buttons.forEach((button, i) => button.setAttribute("aria-pressed", i === index));
  const buttons = labels.map((label, i) =>
    element("button", { id: `${container.id}-${i}`, onclick: () => (press(i), onChoose(i)) }, label));
  press(chosen);
  container.replaceChildren(...buttons);
}

function pairTabs(redraw) {
  const labels = DATA.pairs.map(([x, y]) => `${DATA.titles[y]} vs ${DATA.names[x]}`);
  tabs(byId("pairs"), labels, view.pair, (index) => {
    view.pair = index;
    delete view.zooms["dev-chart"];
    delete view.zooms["test-chart"];
    redraw();
  });
}

function legendEntry(glyph, colour, text) {
  return element("span", {}, element("i", { style: `color: ${colour}` }, glyph), text);
}

function axis(title, more) {
  const text = { text: title, standoff: 8, font: { size: 12.5, color: INK } };
  return { title: text, gridcolor: GRID, linecolor: "#c8ced8", showline: true, zeroline: false, automargin: true, ...more };
}

function metricAxis(metric, range) {
  return axis(`${titleWithUnit(metric)} (${higherIsBetter(metric) ? "higher" : "lower"} is better)`, { range });
}

// The range is at least two points wide, so that noise does not fill a chart.
function paddedRange(metric, values) {
  const low = Math.min(...values), high = Math.max(...values);
  const pad = Math.max(0.07 * (high - low), (scaled(metric, 2 * DATA.units[metric].point) - (high - low)) / 2);
  return [low - pad, high + pad];
}

function draw(chart, traces, layout, onClick) {
  const touch = matchMedia("(pointer: coarse)").matches;
  const fresh = !chart.data;
  for (const [name, range] of Object.entries(view.zooms[chart.id] ?? {})) layout[name] = { ...layout[name], range };
  Plotly.react(chart, traces, {
    width: chart.clientWidth,
    height: chart.clientHeight,
    margin: MARGIN,
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: MUTED },
    hoverlabel: { bgcolor: "#fff", bordercolor: "#c8ced8", font: { color: INK }, align: "left" },
    hovermode: "closest",
    showlegend: false,
    // A finger on a chart must scroll the page.
    dragmode: touch ? false : "zoom",
    ...layout,
  }, {
    // plotly's default buttons include one that uploads the chart.
    modeBarButtons: [["toImage", "autoScale2d"]],
    showSendToCloud: false,
    displayModeBar: touch ? false : "hover",
    displaylogo: false,
    showTips: false,
    doubleClick: "autosize",
    toImageButtonOptions: { format: "svg", filename: chart.id || "curve" },
  });
  if (!fresh || !chart.id) return;
  if (onClick) chart.on("plotly_click", ({ points: [point] }) => trialsAt(chart, point).slice(0, 1).forEach(({ number }) => onClick(number)));
  chart.on("plotly_relayout", () => {
    view.zooms[chart.id] = { xaxis: [...chart.layout.xaxis.range], yaxis: [...chart.layout.yaxis.range] };
  });
}

// The trials at or near a clicked point, nearest first. That point may be a reference model's mark on top of one.
function trialsAt(chart, { x, y, xaxis, yaxis, customdata }) {
  if (Number.isInteger(customdata)) return [{ number: customdata }];
  const points = chart.data.flatMap((trace) => (trace.customdata ?? []).map((number, i) =>
    ({ number, distance: Math.hypot(xaxis.l2p(trace.x[i]) - xaxis.l2p(x), yaxis.l2p(trace.y[i]) - yaxis.l2p(y)) })));
  return points.filter(({ number, distance }) => Number.isInteger(number) && distance < 20).sort((a, b) => a.distance - b.distance);
}

function onWidthChange(redraw) {
  let width = document.body.clientWidth;
  new ResizeObserver(() => {
    if (width === document.body.clientWidth) return;
    width = document.body.clientWidth;
    requestAnimationFrame(redraw);
  }).observe(document.body);
}

function positions(trials, split, [x, y]) {
  const along = (metric) => trials.map((trial) => scaled(metric, trial[split].metrics[metric]));
  return { type: "scatter", mode: "markers", x: along(x), y: along(y), hoverinfo: "skip" };
}

function hoverable(trials, split, heading, metrics) {
  const lines = (trial) => metrics.map((metric) => `${DATA.titles[metric]} ${withUnit(metric, trial[split].metrics[metric])}`);
  return {
    customdata: trials.map((trial) => trial.number),
    hoverinfo: "text",
    text: trials.map((trial) =>
      [`<b>${literal(heading(trial))}</b>`, ...lines(trial), ...(trial.doubts.length ? ["† In doubt"] : [])].join("<br>")),
  };
}

function intervalBars(trials, split, pair, colour) {
  const bars = (metric) => {
    const reach = (end) => trials.map(({ [split]: scores }) =>
      scaled(metric, Math.abs((scores.intervals[metric]?.[end] ?? scores.metrics[metric]) - scores.metrics[metric])));
    return { type: "data", array: reach(1), arrayminus: reach(0), color: colour, thickness: 1.2, width: 0 };
  };
  return { ...positions(trials, split, pair), marker: { opacity: 0 }, error_x: bars(pair[0]), error_y: bars(pair[1]) };
}

function doubtMarks(trials, split, pair) {
  const doubted = trials.filter((trial) => trial.doubts.length);
  const textfont = { color: CAUTION, size: 15, weight: 700 };
  return { ...positions(doubted, split, pair), name: "doubts", mode: "markers+text", marker: { size: 7, opacity: 0 }, text: "†", textposition: "top right", textfont };
}

// The line is drawn as steps, since nothing was measured between two models.
function staircase(trials, split, pair, colour) {
  const along = (trial, i) => cost(pair[i], trial[split].metrics[pair[i]]);
  const steps = [];
  for (const trial of trials.toSorted((a, b) => along(a, 0) - along(b, 0) || along(a, 1) - along(b, 1))) {
    if (!steps.length || along(trial, 1) < along(steps.at(-1), 1)) steps.push(trial);
  }
  return { ...positions(steps, split, pair), mode: "lines", line: { color: colour, width: 1.3, shape: "hv" } };
}

function extent(trials, split, metric) {
  return trials.flatMap(({ [split]: scores }) =>
    scores ? [scores.metrics[metric], ...(split === "test" ? scores.intervals[metric] ?? [] : [])] : []).map((value) => scaled(metric, value)).filter(Number.isFinite);
}

// The reference lines of leakage. The other leakage metrics share only its chance level. A gap has one of its own.
function referencesOf(metric, split) {
  const shuffled = DATA.references[split]?.[`shuffled:${metric}`];
  if (shuffled !== undefined) return [["leakage_shuffled", shuffled]];
  const all = Object.entries(DATA.references[split] ?? {}).filter(([name]) => name in DATA.referenceNames);
  if (metric === "leakage") return all;
  return metric.startsWith("leakage_") && metric !== "leakage_hidden" ? all.filter(([name]) => name === "leakage_chance") : [];
}

// Every value that an axis shared by dev and test must reach.
function span(trials, metric) {
  return ["dev", "test"].flatMap((split) =>
    [...extent(trials, split, metric), ...referencesOf(metric, split).map(([, value]) => scaled(metric, value))]);
}

function rule(side, value, line) {
  const across = side === "x" ? "y" : "x";
  return { type: "line", [`${side}0`]: value, [`${side}1`]: value, [`${across}ref`]: "paper", [`${across}0`]: 0, [`${across}1`]: 1, line };
}

function referenceLines(pair, split) {
  const shapes = [], annotations = [];
  ["x", "y"].forEach((side, i) => {
    for (const [name, fraction] of referencesOf(pair[i], split)) {
      const value = scaled(pair[i], fraction), before = name === "leakage_chance";
      shapes.push(rule(side, value, { color: "#98a1b0", width: 1, dash: "dot" }));
      const place = side === "x"
        ? { x: value, yref: "paper", y: 0, yanchor: "bottom", textangle: -90, xanchor: before ? "right" : "left" }
        : { y: value, xref: "paper", x: 1, xanchor: "right", yanchor: before ? "top" : "bottom" };
      annotations.push({ text: DATA.referenceNames[name], showarrow: false, font: { size: 11 }, ...place });
    }
  });
  return { shapes, annotations };
}

// Gives each label the nearby place that covers the fewest points and no earlier label.
function placeLabels(chart, ranges, labels, points) {
  const width = chart.clientWidth - MARGIN.l - MARGIN.r, height = chart.clientHeight - MARGIN.t - MARGIN.b;
  const [[left, right], [bottom, top]] = ranges;
  const pixel = (x, y) => [((x - left) / (right - left)) * width, ((top - y) / (top - bottom)) * height];
  const taken = points.x.map((x, i) => ({ at: pixel(x, points.y[i]), half: [7, 7], weight: points.weights[i] }));
  return labels.map(({ text, x, y, strong }) => {
    const from = pixel(x, y), half = [3.2 * text.length + 4, 9];
    let best = { penalty: Infinity };
    for (const distance of [16, 32, 54, 80, 115]) {
      for (let turn = 0; turn < 12; turn++) {
        const angle = (turn * Math.PI) / 6;
        const shift = [Math.cos(angle) * (distance + half[0]), -Math.sin(angle) * (distance + half[1])];
        const at = [from[0] + shift[0], from[1] + shift[1]];
        const inside = at[0] > half[0] && at[0] < width - half[0] && at[1] > 0 && at[1] < height - half[1];
        let penalty = distance / 40 + (inside ? 0 : 1000);
        for (const other of taken) {
          if ([0, 1].every((i) => Math.abs(other.at[i] - at[i]) < other.half[i] + half[i])) penalty += other.weight;
          else if ([0.25, 0.5, 0.75].some((t) => [0, 1].every((i) => Math.abs(other.at[i] - from[i] - t * shift[i]) < other.half[i]))) {
            penalty += other.weight / 4;
          }
        }
        if (penalty < best.penalty) best = { penalty, at, shift };
      }
    }
    taken.push({ at: best.at, half, weight: 100 });
    return {
      x, y, text: literal(text), ax: best.shift[0], ay: best.shift[1], standoff: strong ? 10 : 6,
      arrowhead: 0, arrowwidth: 0.8, arrowcolor: MUTED, bgcolor: "rgba(255,255,255,0.8)",
      font: { size: 11.5, color: INK, weight: strong ? 700 : 400 },
    };
  });
}
