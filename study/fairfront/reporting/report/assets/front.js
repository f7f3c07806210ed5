// The charts of the front, and the constraints that pick a model from it.
const TRIALS = new Map(DATA.trials.map((trial) => [trial.number, trial]));
const USABLE = DATA.trials.filter((trial) => trial.state === "complete" && !trial.oneClass);
const FRONT = USABLE.filter((trial) => trial.front);

const trialName = (trial) => (trial.numbers ? `Trials ${trial.numbers} (mean)` : `Trial ${trial.number}`);
const trialHeading = (trial) => `${trialName(trial)}: ${trial.method}`;
const constraints = () => Object.entries(view.constraints).filter(([, text]) => text !== "").map(([metric, text]) => [metric, limitOf(metric, text)]);
// A percentage under 1 is a fraction, as on the command line.
const limitOf = (metric, text) => Number(text) / (Math.abs(text) < 1 ? 1 : DATA.units[metric].scale);
const limitsText = () => constraints().map(([metric, bound]) => `${DATA.names[metric]} ${higherIsBetter(metric) ? "≥" : "≤"} ${withUnit(metric, bound)}`).join(" and ");

function meetsConstraints(scores) {
  // A figure that equals its bound on paper may miss it by a rounding error.
  return constraints().every(([metric, bound]) => cost(metric, scores.metrics[metric] - bound) <= 1e-11);
}

// A limit on leakage is judged on the protected columns together, where chance is lower than for each alone.
function columnsAgainstLimit(trial) {
  const limit = constraints().find(([metric]) => metric === "leakage")?.[1], split = trial.test ? "test" : "dev";
  if (limit === undefined || !trial[split].columns.length) return { text: "", broken: false };
  const alone = trial[split].columns.map(([name, leakage, chance]) =>
    `${name} leaks ${withUnit("leakage", leakage)} (chance ${withUnit("leakage", chance)})`);
  const over = [...trial.dev.columns, ...trial[split].columns].filter(([, leakage]) => leakage > limit).map(([name]) => name);
  const warnings = [...new Set(over)].map((name) => ` The column ${name} alone breaks the limit.`);
  return { text: ` Alone on ${split} rows, ${alone.join(", ")}.${warnings.join("")}`, broken: over.length > 0 };
}

function bestWithinConstraints() {
  if (!constraints().length) return undefined;
  const costOf = (trial) => cost(DATA.ranking, trial.dev.metrics[DATA.ranking]);
  const meeting = USABLE.filter((trial) => trial.eligible && meetsConstraints(trial.dev));
  return meeting.sort((a, b) => costOf(a) - costOf(b) || b.front - a.front)[0];
}

// With constraints that no model meets, there is none.
function defaultTrial() {
  return constraints().length ? bestWithinConstraints()?.number ?? null : DATA.recommended ?? USABLE[0].number;
}

// One trace for each method. `strong` says which points are solid.
function methodTraces(trials, place, strong, size = 11) {
  return [false, true].flatMap((solid) =>
    Object.entries(DATA.styles).map(([method, style]) => {
      const members = trials.filter((trial) => trial.method === method && strong(trial) === solid);
      const marker = { color: style.colour, symbol: style.plotly_symbol };
      const look = solid ? { size, line: { color: "#fff", width: 1 } } : { size: 0.7 * size, opacity: trials.length > 200 ? 0.18 : 0.3 };
      return { ...place(members), name: solid ? "solid" : "faint", marker: { ...marker, ...look } };
    })).filter((trace) => trace.x.length);
}

// Drawn again on top, hollow where they would be faint, so that a label has something to point at.
function namedPoints(trials, split, pair, solid) {
  const styles = trials.map((trial) => DATA.styles[trial.method]);
  const marker = {
    size: 10,
    symbol: styles.map((style) => style.plotly_symbol),
    color: styles.map((style, i) => (solid(trials[i]) ? style.colour : "#fff")),
    line: { color: styles.map((style) => style.colour), width: 1.5 },
  };
  return { ...positions(trials, split, pair), marker };
}

function referencePoints(models, split, pair) {
  const marker = { symbol: "asterisk-open", size: 12, color: INK, line: { width: 1.4 } };
  const hover = hoverable(models, split, (model) => model.name, DATA.metrics);
  return { ...positions(models, split, pair), ...hover, customdata: models.map((model) => model.name), name: "references", marker };
}

// A mark of its own, since a faint point is one off the front.
function strikes(trials, split, pair) {
  const marker = { symbol: "line-ne-open", size: 15, color: INK, line: { width: 1.6 } };
  return { ...positions(trials, split, pair), customdata: trials.map((trial) => trial.number), name: "struck", marker };
}

// With repeats: one standard deviation over the seeds on either side of a dev mean.
function spreadBars(trials, pair) {
  const means = trials.filter((trial) => trial.spread);
  const bars = (metric) => ({ type: "data", array: means.map((trial) => scaled(metric, trial.spread[metric])), color: "#cdd3dc", thickness: 1.2, width: 0 });
  return means.length ? [{ ...positions(means, "dev", pair), name: "spread", marker: { opacity: 0 }, error_x: bars(pair[0]), error_y: bars(pair[1]) }] : [];
}

function ring(trial, split, pair, size, colour) {
  const marker = { symbol: "circle-open", size, color: colour, line: { width: 1.8 } };
  return { ...positions(trial?.[split] && !trial.oneClass ? [trial] : [], split, pair), marker };
}

// Dev and test share their axes. A few very poor trials must not squeeze the front into a corner.
function frontRange(metric) {
  const chosen = USABLE.filter((trial) => trial.front || trial.baseline || trial.number === view.selected);
  const core = span([...chosen, ...DATA.referenceModels], metric);
  const all = extent(USABLE, "dev", metric);
  if (FRONT.length < 2) return paddedRange(metric, [...core, ...all]);
  const [low, high] = paddedRange(metric, core), slack = (high - low) / 2;
  return paddedRange(metric, [...core, ...all.filter((value) => value > low - slack && value < high + slack)]);
}

function frontLabels(trials, split, [x, y], best) {
  const name = (trial) => [
    trial.number === DATA.recommended && "recommended", trial === best && "best within constraints",
    trial.number === DATA.baseline ? trial.baseline : trial.baseline && `baseline: ${trial.baseline}`, trial.name,
  ].filter(Boolean).join(", ");
  return trials.filter((trial) => name(trial) && x in trial[split].metrics && y in trial[split].metrics).map((trial) => ({
    text: name(trial) + (trial.doubts.length ? " †" : ""),
    x: scaled(x, trial[split].metrics[x]),
    y: scaled(y, trial[split].metrics[y]),
    strong: trial === best || trial.number === DATA.recommended,
  })).sort((a, b) => b.strong - a.strong);
}

function drawFrontPanel(split, pair, ranges, best) {
  const chart = byId(`${split}-chart`);
  if (!chart) return;
  const trials = USABLE.filter((trial) => trial[split]), selected = TRIALS.get(view.selected);
  const models = DATA.referenceModels.filter((model) => model[split]), all = [...trials, ...models];
  const solid = (trial) => trial.front;
  const place = (members) => ({ ...positions(members, split, pair), ...hoverable(members, split, trialHeading, DATA.metrics) });
  const stressed = trials.filter((trial) => trial === selected || trial.number === DATA.baseline);
  const beneath = split === "dev"
    ? [staircase(FRONT, split, pair, "#8791a1"), ...spreadBars([...FRONT, ...stressed], pair)]
    : [intervalBars(all, split, pair, trials.length > 40 ? GRID : "#cdd3dc"), intervalBars(stressed, split, pair, MUTED)];
  const { shapes, annotations } = referenceLines(pair, split);
  for (const [metric, bound] of constraints().filter(([metric]) => pair.includes(metric))) {
    shapes.push(rule(metric === pair[0] ? "x" : "y", scaled(metric, bound), { color: CAUTION, width: 1.5, dash: "dash" }));
  }
  const points = { ...positions(all, split, pair), weights: all.map((trial) => (trial.front ? 50 : trial.name ? 3 : Math.min(1, 30 / trials.length))) };
  annotations.push(...placeLabels(chart, ranges, frontLabels(all, split, pair, best), points));
  const traces = [
    ...beneath,
    referencePoints(models, split, pair),
    ...methodTraces(trials, place, solid, FRONT.length > 40 ? 9 : 12),
    namedPoints(trials.filter((trial) => trial === selected || trial === best || trial.baseline), split, pair, solid),
    strikes(trials.filter((trial) => trial.front && !meetsConstraints(trial.dev)), split, pair),
    doubtMarks(trials, split, pair),
    ring(selected, split, pair, 21, INK),
  ];
  const [xaxis, yaxis] = pair.map((metric, i) => metricAxis(metric, [...ranges[i]]));
  draw(chart, traces, { xaxis, yaxis, shapes, annotations }, showTrial);
}

function describeBest(best) {
  if (!best) return `No model meets these constraints on dev rows: ${limitsText()}.`;
  const figures = (split) => DATA.metrics.map((metric) => `${DATA.names[metric]} ${withUnit(metric, best[split].metrics[metric])}`).join(", ");
  const choice = `${trialName(best)} has the best ${DATA.names[DATA.ranking]} within ${limitsText()} on dev rows: ${figures("dev")}.`;
  if (!best.test) return `${choice} It has no test figures to confirm that.`;
  const known = constraints().every(([metric]) => metric in best.test.metrics);
  const verdict = meetsConstraints(best.test) ? "meets them too" : known ? "misses them" : "cannot be judged";
  return `${choice} On test rows it ${verdict}: ${figures("test")}.${best.doubts.length ? " It is in doubt." : ""}`;
}

function drawFront() {
  const pair = DATA.pairs[view.pair], ranges = pair.map(frontRange), best = bestWithinConstraints();
  for (const split of ["dev", "test"]) drawFrontPanel(split, pair, ranges, best);
  const outside = USABLE.filter((trial) =>
    pair.some((metric, i) => extent([trial], "dev", metric).some((value) => value < ranges[i][0] || value > ranges[i][1]))).length;
  byId("outside").textContent = outside ? `Poor trials beyond the axes: ${outside}; double-click to see them.` : "";
  const columns = best && columnsAgainstLimit(best);
  const confirmed = best?.test && meetsConstraints(best.test) && !best.doubts.length && !columns.broken;
  Object.assign(byId("best"), { hidden: !constraints().length, textContent: describeBest(best) + (columns?.text ?? ""), className: confirmed ? "note" : "note caution" });
  byId("struck").hidden = FRONT.every((trial) => meetsConstraints(trial.dev));
  for (const row of document.querySelectorAll("tr[data-trial]")) {
    const trial = TRIALS.get(Number(row.dataset.trial));
    row.classList.toggle("selected", trial.number === view.selected);
    row.classList.toggle("unmet", !meetsConstraints(trial.dev));
  }
}

// The summary never offers a model that breaks the reader's limits, or another than a link has named.
function drawExport() {
  if (!byId("export")) return;
  const limits = limitsText(), selected = TRIALS.get(view.selected);
  const fits = selected?.state === "complete" && meetsConstraints(selected.dev);
  const trial = limits || view.selected === view.linked ? (fits ? selected : bestWithinConstraints()) : undefined;
  const number = trial?.number ?? (limits ? null : DATA.recommended);
  const note = trial ? `This view chooses ${trialName(trial).toLowerCase()}${limits && `, which has ${limits} on dev rows`}. The command exports it.`
    : `No model has ${limits} on dev rows.`;
  Object.assign(byId("shared"), { hidden: number === DATA.recommended, textContent: note });
  Object.assign(byId("export"), { hidden: number === null, textContent: `${DATA.exportCommand} --trial ${number} --out MODEL` });
}

function drawSelection() {
  drawExport();
  drawFront();
  drawDetails(TRIALS.get(view.selected));
}

function selectTrial(number) {
  view.selected = number;
  writeAddress();
  drawSelection();
}

// Brings the top of the details into view, and no more, so that the chart stays in reach.
function showTrial(number) {
  selectTrial(number);
  const top = byId("details").getBoundingClientRect().top, lowest = innerHeight - 220;
  const calm = matchMedia("(prefers-reduced-motion: reduce)").matches;
  if (top < 0 || top > lowest) scrollBy({ top: top < 0 ? top - 12 : top - lowest, behavior: calm ? "instant" : "smooth" });
}

function constraintInput(metric) {
  const oninput = (event) => {
    view.constraints[metric] = event.target.value;
    selectTrial(defaultTrial());
  };
  const { low, high, symbol } = DATA.units[metric], end = (value) => (value === null ? "" : scaled(metric, value));
  const properties = { id: `constraint-${metric}`, type: "number", min: end(low), max: end(high), step: "any", placeholder: "any" };
  const input = element("input", { ...properties, value: view.constraints[metric] ?? "", autocomplete: "off", oninput });
  const label = metric === "leakage" && DATA.references.dev?.leakage_label, alone = label ? `, label alone ${withUnit(metric, label)}` : "";
  const chance = metric.startsWith("leakage") && metric !== "leakage_hidden" && element("small", {}, ` (chance ${withUnit(metric, DATA.chance.dev)}${alone})`);
  return element("label", {}, `${DATA.titles[metric]} ${higherIsBetter(metric) ? "≥" : "≤"} `, input, ` ${symbol}`, chance);
}

function setUpFront() {
  pairTabs(() => (writeAddress(), drawFront()));
  byId("constraints").append(...LIMITED.map(constraintInput));
  for (const legend of document.querySelectorAll(".legend.methods")) {
    legend.append(...DATA.legend.map(([method, style]) => legendEntry(GLYPHS[style.plotly_symbol], style.colour, method)));
  }
  byId("legend").append(
    legendEntry("●", "#c3c9d3", "faint or hollow: off the front"),
    Object.assign(legendEntry("╱", INK, "struck through: on the front, but misses the constraints on dev rows"), { id: "struck" }),
    DATA.referenceModels.length ? legendEntry("✳", INK, "reference model") : "",
    legendEntry("◯", INK, "selected"),
    USABLE.some((trial) => trial.doubts.length) ? legendEntry("†", CAUTION, "in doubt") : "",
  );
  for (const row of document.querySelectorAll("tr[data-trial]")) row.onclick = () => showTrial(Number(row.dataset.trial));
}
