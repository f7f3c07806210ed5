// The fronts of several studies on the same axes.
const POINTS = DATA.studies.flatMap((study) => study.front);

function studyTraces({ label, style, front }, split, pair) {
  const trials = front.filter((trial) => trial[split]);
  const heading = (trial) => `${label}, trial ${trial.number}: ${trial.method}`;
  const marker = { color: style.colour, symbol: style.plotly_symbol, size: 11, line: { color: "#fff", width: 1 } };
  return [
    { ...(split === "dev" ? staircase : intervalBars)(trials, split, pair, style.colour), opacity: split === "dev" ? 0.8 : 0.3 },
    { ...positions(trials, split, pair), ...hoverable(trials, split, heading, DATA.metrics), name: "solid", marker },
    doubtMarks(trials, split, pair),
  ];
}

function drawComparison() {
  const pair = DATA.pairs[view.pair];
  for (const split of ["dev", "test"].filter((name) => byId(`${name}-chart`))) {
    const [xaxis, yaxis] = pair.map((metric) => metricAxis(metric, POINTS.length ? paddedRange(metric, span(POINTS, metric)) : [0, 100]));
    const traces = DATA.studies.flatMap((study) => studyTraces(study, split, pair));
    draw(byId(`${split}-chart`), traces, { xaxis, yaxis, ...referenceLines(pair, split) });
  }
  document.body.dataset.drawn = "";
}

pairTabs(drawComparison);
byId("legend").append(
  ...DATA.studies.map(({ label, style }) => legendEntry(GLYPHS[style.plotly_symbol], style.colour, label)),
  POINTS.some((trial) => trial.doubts.length) ? legendEntry("†", CAUTION, "in doubt") : "",
);
drawComparison();
onWidthChange(drawComparison);
