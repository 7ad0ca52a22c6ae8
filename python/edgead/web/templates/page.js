// Fetches the page again and swaps its live regions. All markup comes, escaped, from the server.
"use strict";

const PAUSE_MS = 2000;
const PATIENCE_MS = 8000;
const stale = document.getElementById("stale");
const search = document.querySelector("input[name=q]");
let updatedAt = new Date();
let pressed = null;
let latest = 0;
let timer;

function showLocalTimes(root) {
  for (const time of root.querySelectorAll("time")) {
    time.textContent = new Date(time.dateTime).toLocaleString([], { dateStyle: "medium", timeStyle: "long" });
  }
}

// Swapping a region would lose a click that has begun in it, or text that is being copied.
function isInUse(region) {
  const selection = getSelection();
  const isSelected = !selection.isCollapsed && region.contains(selection.anchorNode);
  region.classList.toggle("paused", isSelected);
  return isSelected || region.contains(pressed);
}

function show(page) {
  const focused = document.activeElement;
  showLocalTimes(page);
  for (const details of document.querySelectorAll("details[open]")) {
    page.getElementById(details.id)?.setAttribute("open", "");
  }
  for (const region of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(region.id);
    if (!isInUse(region) && !region.isEqualNode(fresh)) region.replaceChildren(...fresh.childNodes);
  }
  if (!focused.isConnected) document.getElementById(focused.id)?.focus({ preventScroll: true });
  document.title = page.title;
}

async function refresh() {
  clearTimeout(timer);
  const request = ++latest;
  try {
    const answer = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) });
    if (!answer.ok) throw new Error(answer.statusText);
    const page = new DOMParser().parseFromString(await answer.text(), "text/html");
    if (request !== latest) return;
    show(page);
    updatedAt = new Date();
    stale.hidden = true;
  } catch {
    if (request !== latest) return;
    stale.textContent = `The gateway does not answer. This is how things stood at ${updatedAt.toLocaleString()}.`;
    stale.hidden = false;
    document.title = "(!) no answer · edgead";
  }
  timer = setTimeout(refresh, document.hidden ? 5 * PAUSE_MS : PAUSE_MS);
}

search.addEventListener("input", () => {
  history.replaceState(null, "", `?${new URLSearchParams({ q: search.value })}`);
  clearTimeout(timer);
  timer = setTimeout(refresh, 150);
});
addEventListener("pointerdown", (event) => (pressed = event.target));
for (const end of ["pointerup", "pointercancel", "contextmenu", "blur"]) {
  addEventListener(end, () => (pressed = null));
}
document.addEventListener("visibilitychange", () => document.hidden || refresh());
showLocalTimes(document);
timer = setTimeout(refresh, PAUSE_MS);
