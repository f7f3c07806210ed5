// Draws the report and, while the study runs, reloads it where the reader left it.
const REFRESH_MS = 15000, QUIET_MS = 5000;

// Sections grow as trials arrive, so the place is kept relative to the one in view.
function rememberPlace() {
  const section = [...document.querySelectorAll("section")].findLast((node) => node.getBoundingClientRect().top <= 0);
  view.place = {
    section: section?.id,
    offset: section ? -section.getBoundingClientRect().top : scrollY,
    tableOffset: byId("front-table")?.parentNode.scrollTop,
    focus: document.activeElement.id,
  };
  history.scrollRestoration = "manual";
  history.replaceState(view, "");
}

function restorePlace() {
  if (!view.place) return;
  const { section, offset, tableOffset, focus } = view.place;
  scrollTo(0, (byId(section)?.getBoundingClientRect().top ?? -scrollY) + scrollY + offset);
  byId("front-table")?.parentNode.scrollTo(0, tableOffset);
  if (focus) byId(focus)?.focus({ preventScroll: true });
  delete view.place;
  history.replaceState(view, "");
  // Any earlier, and the browser would scroll back to the old number of pixels.
  addEventListener("load", () => setTimeout(() => (history.scrollRestoration = "auto"), QUIET_MS));
}

function keepFresh() {
  let due = Date.now() + REFRESH_MS;
  for (const name of ["pointerdown", "pointermove", "keydown", "scroll"]) {
    addEventListener(name, () => (due = Math.max(due, Date.now() + QUIET_MS)), { capture: true, passive: true });
  }
  const timer = setInterval(() => {
    const busy = !getSelection().isCollapsed || document.querySelector("select:focus:hover");
    if (Date.now() < due || busy || document.hidden || !byId("live").checked) return;
    clearInterval(timer);
    rememberPlace();
    location.reload();
  }, 1000);
}

// The front is on screen before the charts below it are drawn.
function drawReport() {
  drawSelection();
  setTimeout(() => {
    drawAdversaries();
    drawHypervolume();
    drawKnobs();
    document.body.dataset.drawn = "";
  });
}

if (USABLE.length) {
  readAddress();
  followAddress();
  setUpFront();
  setUpKnobs();
  drawReport();
  onWidthChange(drawReport);
} else {
  document.body.dataset.drawn = "";
}
restorePlace();
// Inside another page, a link to a fragment would lead to that page's address.
for (const link of document.querySelectorAll('a[href^="#"]')) {
  link.onclick = (event) => (event.preventDefault(), byId(link.hash.slice(1)).scrollIntoView());
}
// A copy inside another page, such as MLflow's artifact viewer, never changes.
if (byId("live") && window === top) keepFresh();
else byId("live")?.parentNode.remove();
