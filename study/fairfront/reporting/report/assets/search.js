// Charts of the search as a whole: adversary against attacker, hypervolume, and the settings.
const onFront = (trial) => trial.front;

function drawAdversaries() {
  const chart = byId("adversary-chart"), pair = ["adversary_accuracy", "leakage"];
  if (!chart) return;
  const trials = USABLE.filter((trial) => pair[0] in trial.dev.metrics);
  const chance = 100 * (DATA.references.dev?.leakage_chance ?? trials[0].dev.metrics.leakage);
  const range = paddedRange("leakage", [chance, ...pair.flatMap((metric) => extent(trials, "dev", metric))]);
  const place = (members) => ({ ...positions(members, "dev", pair), ...hoverable(members, "dev", trialHeading, pair) });
  const { shapes, annotations } = referenceLines(pair, "dev");
  shapes.push({ type: "line", layer: "below", x0: 0, y0: 0, x1: 100, y1: 100, line: { color: "#8791a1", width: 1.3 } });
  draw(chart, methodTraces(trials, place, onFront, 10), {
    xaxis: axis("The training adversary's balanced accuracy, %", { range: [...range] }),
    yaxis: axis("The best attacker's, %", { range: [...range] }),
    shapes,
    annotations,
  }, showTrial);
}

function drawHypervolume() {
  const known = DATA.hypervolume.filter(([, volume]) => volume > 0);
  const line = {
    x: known.map(([number]) => number),
    y: known.map(([, volume]) => volume),
    mode: known.length > 60 ? "lines" : "lines+markers",
    line: { color: "#0072B2", shape: "hv", width: 2 },
    marker: { size: 5 },
    hovertemplate: "After trial %{x}: %{y:.4f}<extra></extra>",
  };
  draw(byId("hypervolume-chart"), [line], { xaxis: axis("Trial", { dtick: known.length < 8 ? 1 : undefined }), yaxis: axis("Dev hypervolume") });
}

// Logarithmic, with 0 (the knob switched off) one step to the left of the smallest other value.
function knobScale(values) {
  if (values.some((value) => typeof value !== "number")) {
    const choices = [...new Set(values)].sort();
    return { position: (value) => choices.indexOf(value), tickvals: [...choices.keys()], ticktext: choices.map(literal) };
  }
  const distinct = [...new Set(values)].sort((a, b) => a - b), positive = distinct.filter((value) => value > 0);
  const low = Math.log10(positive[0] ?? 1), high = Math.log10(positive.at(-1) ?? 1);
  const position = (value) => (value > 0 ? Math.max(low, Math.log10(value)) : low - Math.max(0.3, (high - low) / 4));
  let ticks = positive;
  if (positive.length > 6 || (positive.length > 2 && !positive.every(Number.isInteger))) {
    const decades = Array.from({ length: Math.ceil(high) - Math.floor(low) + 1 }, (_, i) => Math.floor(low) + i);
    const steps = high - low > 2.5 ? [1] : high - low > 1.2 ? [1, 3] : [1, 2, 5];
    ticks = decades.filter((_, i) => decades.length < 8 || i % 2)
      .flatMap((decade) => steps.map((step) => Number(`${step}e${decade}`)))
      .filter((tick) => tick >= positive[0] && tick <= positive.at(-1));
    if (ticks.length < 2) ticks = [positive[0], positive.at(-1)];
  }
  if (distinct[0] === 0) ticks = [0, ...ticks];
  return { position, tickvals: ticks.map(position), ticktext: ticks.map((tick) => String(Number(tick.toPrecision(tick < 100 ? 2 : 6)))) };
}

function drawKnobs() {
  const metric = DATA.searchMetrics[view.knobMetric], range = paddedRange(metric, extent(USABLE, "dev", metric));
  for (const [name, knob] of Object.entries(DATA.knobs)) {
    const chart = byId(`knob-${name}`), values = new Map(knob.values);
    if (!chart) continue;
    const { position, ...ticks } = knobScale([...values.values()]);
    const place = (members) => ({
      ...positions(members, "dev", [metric, metric]),
      ...hoverable(members, "dev", (trial) => `Trial ${trial.number}: ${name} ${values.get(trial.number)}`, [metric]),
      x: members.map((trial) => position(values.get(trial.number))),
    });
    const medians = {
      x: knob.medians.map((bin) => position(bin.value)),
      y: knob.medians.map((bin) => scaled(metric, bin[metric])),
      mode: "lines",
      line: { color: INK, width: 1.8 },
      hoverinfo: "skip",
    };
    const points = methodTraces(USABLE.filter((trial) => values.has(trial.number)), place, onFront, 8);
    const layout = { xaxis: axis(literal(name), ticks), yaxis: axis(titleWithUnit(metric), { range: [...range] }) };
    draw(chart, [...points, medians], { ...layout, margin: { ...MARGIN, l: 46, t: 8 } }, showTrial);
  }
}

function setUpKnobs() {
  view.knobMetric ??= Math.max(DATA.searchMetrics.indexOf("leakage"), 0);
  const used = Object.keys(DATA.knobs).filter((name) => DATA.knobs[name].values.length);
  byId("knobs").append(...used.map((name) => element("div", { id: `knob-${name}`, className: "chart short" })));
  tabs(byId("knob-metrics"), DATA.searchMetrics.map((metric) => DATA.titles[metric]), view.knobMetric, (index) => {
    view.knobMetric = index;
    for (const name of used) delete view.zooms[`knob-${name}`];
    drawKnobs();
  });
}
