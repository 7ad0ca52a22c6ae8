// Fetches the page again and brings this one into line with it. All markup comes, escaped, from the server.
"use strict";

const PAUSE_MS = 2000;
const PATIENCE_MS = 8000;
const stale = document.getElementById("stale");
const outcome = document.getElementById("outcome");
const search = document.querySelector("input[name=q]");
let updatedAt = new Date();
let pressed = null;
let latest = 0;
let timer;

// The token is kept for this tab and sent by this script alone, so no other site's request bears it.
function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return;
  sessionStorage.setItem("token", token);
  history.replaceState(null, "", location.pathname + location.search);
}

function ask(url, options) {
  const token = sessionStorage.getItem("token");
  const headers = token ? { Authorization: `Bearer ${encodeURIComponent(token)}` } : {};
  return fetch(url, { headers, ...options });
}

function isSelected(node) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.containsNode(node, true);
}

function isInUse(node) {
  return node.contains(document.activeElement) || node.contains(pressed) || isSelected(node);
}

function update(node, fresh) {
  if (node.nodeType === Node.TEXT_NODE) {
    if (node.data !== fresh.data && !isSelected(node)) node.data = fresh.data;
    return node;
  }
  if (node.isEqualNode(fresh)) return node;
  if (node.matches("details")) fresh.open = node.open;
  for (const { name } of [...node.attributes]) if (!fresh.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);

  // A child goes on as the fresh one with its id, or else as the next of its kind.
  const kin = new Map();
  const key = (child) => child.id || child.nodeName;
  for (const child of node.childNodes) kin.set(key(child), [...(kin.get(key(child)) ?? []), child]);
  const children = [...fresh.childNodes].map((child) => {
    const present = kin.get(key(child))?.shift();
    return present?.nodeName === child.nodeName ? update(present, child) : child;
  });
  for (const child of [...node.childNodes]) if (!children.includes(child)) child.remove();
  // To move a node would take its focus, its selection or a click, so the others move round it.
  let next = node.firstChild;
  for (const child of children) {
    if (child === next || (child.parentNode === node && isInUse(child))) next = child.nextSibling;
    else node.insertBefore(child, next);
  }
  return node;
}

function heldCards(list = "main") {
  return [...document.querySelectorAll(`${list} [data-incident]`)].filter((card) => card.open || isInUse(card));
}

function show(page) {
  const inView = heldCards().filter((card) => {
    const { top, bottom } = card.getBoundingClientRect();
    return bottom > 0 && top < innerHeight;
  });
  const anchor = inView.find(isInUse) ?? inView[0];
  const top = anchor?.getBoundingClientRect().top;
  const focused = document.activeElement;
  for (const part of ["main", "footer"]) update(document.querySelector(part), page.querySelector(part));
  if (anchor?.isConnected) scrollBy(0, anchor.getBoundingClientRect().top - top);
  if (!focused.isConnected) anchor?.querySelector("summary").focus({ preventScroll: true });
  document.title = page.title;
}

function address() {
  const url = new URL(location.href);
  for (const list of ["open", "past"]) {
    url.searchParams.set(`held-${list}`, heldCards(`#${list}`).map((card) => card.dataset.incident).join(" "));
  }
  return url.href;
}

async function refresh() {
  clearTimeout(timer);
  const request = ++latest;
  const url = address();
  try {
    const answer = await ask(url, { signal: AbortSignal.timeout(PATIENCE_MS) });
    if (!answer.ok) throw new Error(answer.statusText);
    const page = new DOMParser().parseFromString(await answer.text(), "text/html");
    if (request !== latest) return;
    if (url !== address()) return refresh(); // the reader has taken up another card meanwhile
    show(page);
    updatedAt = new Date();
    stale.hidden = true;
  } catch {
    if (request !== latest) return;
    const words = `The gateway does not answer. This is how things stood at ${updatedAt.toLocaleString()}.`;
    if (stale.textContent !== words) stale.textContent = words;
    stale.hidden = false;
    document.title = "(!) no answer · edgead";
  }
  timer = setTimeout(refresh, document.hidden ? 5 * PAUSE_MS : PAUSE_MS);
}

async function act(form) {
  if (form.dataset.question && !confirm(form.dataset.question)) return;
  outcome.textContent = "Working…";
  let words;
  try {
    const answer = await ask("act", { method: "POST", body: new URLSearchParams(new FormData(form)) });
    words = (answer.ok ? "" : "Not done: ") + (await answer.text());
  } catch {
    words = "The gateway does not answer, so this may not have been done.";
  }
  outcome.textContent = words;
  setTimeout(() => outcome.textContent === words && outcome.replaceChildren(), PATIENCE_MS);
  refresh();
}

search.addEventListener("input", () => {
  const query = new URLSearchParams({ q: search.value });
  const state = new URLSearchParams(location.search).get("state");
  if (state) query.set("state", state);
  history.replaceState(null, "", `?${query}`);
  clearTimeout(timer);
  timer = setTimeout(refresh, 150);
});
addEventListener("submit", (event) => {
  event.preventDefault();
  if (event.target.matches(".offer")) act(event.target);
});
addEventListener("toggle", (event) => event.target.open && refresh(), true);
addEventListener("pointerdown", (event) => (pressed = event.target));
for (const end of ["pointerup", "pointercancel", "contextmenu", "blur"]) {
  addEventListener(end, () => (pressed = null));
}
addEventListener("hashchange", () => (takeToken(), refresh()));
document.addEventListener("visibilitychange", () => document.hidden || refresh());
document.cookie = `edgead-zone=${Intl.DateTimeFormat().resolvedOptions().timeZone}; SameSite=Strict; max-age=31536000`;
takeToken();
refresh();
