// The axes, the constraints and the chosen trial live in the URL's fragment, so that a view can be reloaded and shared.
const pairName = (pair) => pair.toReversed().join("-");
const LIMITED = DATA.metrics.filter((metric) => metric !== DATA.ranking);
const limitName = (metric) => `${higherIsBetter(metric) ? "min" : "max"}_${metric}`;

function fragment() {
  const limits = LIMITED.filter((metric) => view.constraints[metric]).map((metric) => [limitName(metric), view.constraints[metric]]);
  const trial = view.selected === null ? [] : [["trial", view.selected]];
  return `#${new URLSearchParams([["axes", pairName(DATA.pairs[view.pair])], ...limits, ...trial])}`;
}

// What the fragment does not name, or names wrongly, takes its default.
function readAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  const numeral = (name) => (/^-?(\d+|\d*\.\d+)(e[-+]?\d{1,2})?$/i.test(given.get(name)) ? given.get(name) : "");
  view.pair = Math.max(0, DATA.pairs.findIndex((pair) => pairName(pair) === given.get("axes")));
  view.constraints = Object.fromEntries(LIMITED.map((metric) => [metric, numeral(limitName(metric))]));
  const trial = parseFloat(numeral("trial"));
  view.selected = TRIALS.has(trial) ? trial : defaultTrial();
  view.linked = TRIALS.has(trial) ? trial : undefined;
}

// A copy inside another page, such as MLflow's artifact viewer, has no address to share.
function writeAddress() {
  if (window === top && location.hash !== fragment()) history.replaceState(history.state, "", fragment());
}

// A pasted address shows its view. A link within the page scrolls, and must not lose the view.
function followAddress() {
  addEventListener("hashchange", ({ oldURL }) => {
    const namesView = (url) => new URL(url).hash.includes("=");
    if (namesView(location.href)) location.reload();
    else if (namesView(oldURL)) writeAddress();
  });
}
