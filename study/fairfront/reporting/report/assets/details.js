// Everything about one trial.
const SPLIT_TITLES = { dev: "Dev", test: "Test" };
const ALWAYS_SHOWN = ["balanced_accuracy", "ece", "dp_gap", "rmse", "actual_over_expected", "mean_gap", "leakage_bound", "exposed"];

const shown = (percentage) => percentage?.toFixed(1) ?? "–";
const badge = (text, kind = "") => element("span", { className: `badge ${kind}` }, text);
const hint = (text) => element("p", { className: "hint" }, text);

function table(header, rows, rowClass = () => "") {
  const cell = (tag, content, i) => {
    const node = element(tag, { className: i ? "" : "text whole" }, content);
    if (i) node.dataset.label = header[i];
    return node;
  };
  const line = (tag, cells, className) => element("tr", { className }, cells.map((content, i) => cell(tag, content, i)));
  const body = element("tbody", {}, rows.map((cells, i) => line("td", cells, rowClass(i))));
  const className = header.length > 3 ? "stacked" : "";
  return element("div", { className: "scroll limited" }, element("table", { className }, element("thead", {}, line("th", header, "")), body));
}

function metricsTable(details, splits) {
  const metrics = [...new Set([...DATA.metrics, ...Object.keys(DATA.titles)])].filter((metric) => splits.some((split) => metric in details[split].metrics));
  const cell = (metric, split) => {
    const interval = split === splits.at(-1) && details[split].intervals[metric];
    const inUnit = (value) => value?.toFixed(DATA.units[metric].decimals) ?? "–";
    return [inUnit(details[split].metrics[metric]) + (details.repeats?.spread[split]?.[metric] ?? ""), interval && [" ", element("small", { className: "interval" }, interval.map(inUnit).join("–"))]];
  };
  const seeds = details.seeds ? [`Test, ${details.seeds} fresh seed${details.seeds > 1 ? "s" : ""}`] : [];
  const row = (metric) =>
    [DATA.titles[metric], ...splits.map((split) => cell(metric, split)), ...seeds.map(() => details.retrained[metric] ?? "–")];
  const leading = metrics.filter((metric) => DATA.metrics.includes(metric) || ALWAYS_SHOWN.includes(metric));
  const rest = metrics.filter((metric) => !leading.includes(metric));
  const header = ["", ...splits.map((split) => SPLIT_TITLES[split]), ...seeds];
  const others = metrics.filter((metric) => DATA.units[metric].symbol !== "%").map((metric) => DATA.names[metric]);
  const heading = `Scores, %${others.length ? ` (except ${others.join(", ")})` : ""}`;
  const ontoggle = (event) => (view.allMetrics = event.target.open);
  return [
    element("h4", {}, heading),
    table(header, leading.map(row), (i) => (i < DATA.metrics.length ? "headline" : "")),
    rest.length > 0 && element("details", { open: Boolean(view.allMetrics), ontoggle },
      element("summary", {}, "Other metrics"), table(header, rest.map(row))),
    hint(`Small figures are 95% intervals. Measured leakage is a lower bound. ${metrics.includes("leakage_bound") ? DATA.boundMeaning : ""}`),
  ];
}

// With repeats: each seed's own figures, and which of them an export gives.
function seedsTable({ seeds, note }, split) {
  const header = ["", ...DATA.metrics.map((metric) => DATA.titles[metric])];
  const rows = seeds.map((seed) => [`Trial ${seed.number}`, ...seed[split]]);
  return [element("h4", {}, `Each seed on ${split} rows`), element("div", { id: "seeds" }, table(header, rows), hint(note))];
}

function attackersTable(details, splits) {
  const strength = (name) => details[splits.at(-1)].attackers[name] ?? 0;
  const names = [...new Set(splits.flatMap((split) => Object.keys(details[split].attackers)))].sort((a, b) => strength(b) - strength(a));
  const rows = names.map((name) => [name, ...splits.map((split) => shown(details[split].attackers[name]))]);
  return [element("h4", {}, "Attackers' balanced accuracy, %"), table(["", ...splits.map((split) => SPLIT_TITLES[split])], rows)];
}

// A cell is a figure and then the ends of its interval, or nothing.
function groupTables({ byGroup, byColumn }, split) {
  const cell = ([value = "–", ...ends]) => [value, ends.length > 0 && [" ", element("small", { className: "interval" }, ends.join(" to "))]];
  const drawn = ({ header, rows }) => table(header, rows.map(([name, ...cells]) => [name, ...cells.map(cell)]));
  return element("div", { id: "groups" },
    element("h4", {}, `By group on ${split} rows`), drawn(byGroup),
    byColumn.rows.length > 0 && [element("h4", {}, `By protected column on ${split} rows`), drawn(byColumn)]);
}

function drawDistributions(chart, percentiles) {
  const lines = percentiles.map(([name, points]) =>
    ({ name: literal(name), x: points.map(([, value]) => value), y: points.map(([share]) => share), mode: "lines+markers", marker: { size: 4 } }));
  const colorway = ["#0072B2", "#E69F00", "#009E73", "#3D4450", "#CC79A7", "#56B4E9", "#D55E00"];
  draw(chart, lines, { colorway, showlegend: true, xaxis: axis("Prediction"), yaxis: axis("Share of the group up to it, %") });
}

function settingsList(settings) {
  const entries = Object.entries(settings).map(([name, value]) => [element("dt", {}, name), element("dd", {}, String(value))]);
  return [element("h4", {}, "Settings"), element("dl", {}, entries), hint("Other settings have their defaults.")];
}

function cautions(trial) {
  return [
    ...trial.doubts.map((doubt) => `† ${doubt}`),
    trial.details?.failure,
    trial.oneClass && `${trial.numbers ? "Under some seed, this" : "This"} model predicts the same class for every row.`,
    trial.state === "complete" && !trial.oneClass && !trial.eligible && "This model misses the study's constraints on dev rows.",
    trial.dev && !meetsConstraints(trial.dev) && "This model misses the constraints above on dev rows.",
    trial.state === "running" && "This trial has not ended, so it has no scores yet.",
    trial.dev && !trial.test && "Only dev figures exist for this model.",
    trial.dev?.suite === "quick" && "Only the quick attackers have run; the full set may find more leakage.",
    trial.dev?.suite === "none" && "No attacker has run on this model, so its leakage is unknown.",
    !trial.details && "This trial's details are left out to keep the file small. `fairfront trials --json` has its settings and scores.",
    trial.retry && `Retry with: ${DATA.retryCommand}`,
  ].filter(Boolean);
}

function trialPicker() {
  const options = DATA.trials.map(({ number, numbers, method, front, state }) =>
    new Option(`${numbers ?? number}: ${method}${front ? ", front" : state === "complete" ? "" : `, ${state}`}`, number, false, number === view.selected));
  if (view.selected === null) options.unshift(Object.assign(new Option("Choose a trial", "", false, true), { disabled: true }));
  const onchange = (event) => {
    selectTrial(Number(event.target.value));
    byId("trial-picker").focus({ preventScroll: true });
  };
  return element("select", { id: "trial-picker", ariaLabel: "Trial", autocomplete: "off", onchange }, options);
}

function detailsHeading(trial) {
  return element("div", { className: "controls" },
    element("h3", {}, trialHeading(trial),
      trial.number === DATA.recommended && badge("recommended", "better"),
      badge(trial.front ? "on the front" : trial.state === "complete" ? "off the front" : trial.state),
      trial.baseline && badge(`baseline: ${trial.baseline}`)),
    trialPicker());
}

function drawDetails(trial) {
  const panel = byId("details");
  panel.querySelectorAll(".chart").forEach((chart) => Plotly.purge(chart));
  if (!trial) {
    panel.replaceChildren(element("div", { className: "controls" }, element("h3", {}, "No model meets these constraints"), trialPicker()));
    return;
  }
  const details = trial.details, notes = cautions(trial);
  const splits = ["dev", "test"].filter((split) => details?.[split]);
  const curves = Object.entries(details?.curves ?? {}).map(([name, curve]) =>
    ({ name, curve, chart: element("div", { className: "chart curve" }) }));
  const distributions = details?.groups?.percentiles.length > 0 && element("div", { id: "distributions", className: "chart short" });
  panel.replaceChildren(element("div", {},
    detailsHeading(trial),
    notes.length > 0 && element("p", { className: "note caution" }, notes.join(" ")),
    trial.state === "complete" && element("pre", { className: "command" }, `${DATA.exportCommand} --trial ${trial.number} --out MODEL`),
    details?.groups && groupTables(details.groups, splits.at(-1)),
    distributions && [element("h4", {}, "Each group's predictions"), distributions],
    details && element("div", { className: "columns" },
      splits.length > 0 ? [
        element("div", {}, metricsTable(details, splits), details.repeats && seedsTable(details.repeats, splits.at(-1))),
        element("div", {}, settingsList(details.settings)),
        element("div", {}, attackersTable(details, splits), hint("Each is named by its kind, what it sees, and the rows it learnt from.")),
      ] : element("div", {}, settingsList(details.settings))),
    curves.length > 0 && element("h4", {}, trial.numbers ? `Training of trial ${trial.number}, by epoch` : "Training, by epoch"),
    element("div", { className: "small-charts" }, curves.map(({ name, chart }) =>
      element("figure", {}, element("figcaption", {}, name.replaceAll("_", " ")), chart)))));
  delete view.zooms.distributions;
  if (distributions) drawDistributions(distributions, details.groups.percentiles);
  for (const { curve, chart } of curves) {
    const line = { x0: curve.first, dx: curve.step, y: curve.values, mode: "lines+markers", hoverinfo: "x+y", line: { color: "#0072B2", width: 1.6 }, marker: { size: 4 } };
    const xaxis = axis("", { showgrid: false, dtick: curve.values.length < 6 ? 1 : undefined });
    draw(chart, [line], { xaxis, yaxis: axis("", { nticks: 5 }), margin: { l: 40, r: 8, t: 6, b: 22 } });
  }
}
