// Keeps a page in step with the server's. The server does all the rendering.
"use strict";

const QUICKEST_POLL_MS = 1000;
// A page that is slow to make is asked for less often.
const REST_PER_MS_OF_WORK = 4;
const LONGEST_REST_MS = 10_000;
// A server that has hung, or a network that has gone, fails no request for minutes.
const LATE_MS = 5000;
const GIVEN_UP_MS = 60_000;

const root = document.documentElement;
const byId = (id) => document.getElementById(id);
let version = "";
let latest = 0;
let timer;
let lastHeard = new Date();
// Other scripts add functions here. The page is live only once each has done its work.
const afterEachRefresh = [];

function localise(scope) {
  for (const time of scope.querySelectorAll("time")) {
    time.textContent = new Date(time.dateTime).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });
  }
}

// Only what differs is touched, so focus, scrolling, selections, typed text and open sections stay as they are.
function merge(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data === fresh.data) return;
    let same = 0;
    while (old.data[same] === fresh.data[same]) same++;
    old.replaceData(same, old.length, fresh.data.slice(same));
    return;
  }
  if (old.isEqualNode(fresh) || (old.hasAttribute("data-unmerged") && fresh.hasAttribute("data-unmerged"))) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  const wanted = new Set([...fresh.children].map((child) => child.id));
  for (const child of [...old.children]) if (child.id && !wanted.has(child.id)) child.remove();
  let here = old.firstChild;
  for (const child of [...fresh.childNodes]) {
    if (here && here.nodeName === child.nodeName && here.id === child.id) {
      merge(here, child);
      here = here.nextSibling;
      continue;
    }
    const moved = child.id && [...old.children].find((each) => each.id === child.id);
    if (moved) merge(moved, child);
    old.insertBefore(moved || child, here);
  }
  while (here) {
    const next = here.nextSibling;
    here.remove();
    here = next;
  }
}

// Returns the log that is being read, which has to stay put whatever changes above it.
function logInView() {
  return [...document.querySelectorAll("details[open] .log")].find((log) => {
    const { top, bottom } = log.getBoundingClientRect();
    return top < innerHeight && bottom > 0 && (scrollY > 0 || log.contains(document.activeElement));
  });
}

function show(page) {
  const log = logInView();
  const top = log?.getBoundingClientRect().top;
  localise(page);
  document.dispatchEvent(new CustomEvent("beforeupdate", { detail: page }));
  document.title = page.title;
  merge(byId("main"), page.getElementById("main"));
  if (log?.isConnected) scrollBy(0, log.getBoundingClientRect().top - top);
}

const ask = (url, headers = {}) => fetch(url, { headers, signal: AbortSignal.timeout(GIVEN_UP_MS) });

function showConnection(state, why = "") {
  for (const [id, text] of Object.entries({ connection: state, offline: why })) {
    if (byId(id).textContent !== text) byId(id).textContent = text;
  }
  byId("connection").className = state === "Live" ? "good" : "bad";
}

// Takes the response that refused a request, or the error of one that got none.
function showFailure(failure) {
  if (byId("refusal")) return showConnection("");
  const reasons = { 401: "You are signed out. Reload the page to sign in", 503: "The server can't reach its ledger" };
  const why = failure?.status ? (reasons[failure.status] ?? `The server answers ${failure.status}`) : "The server does not answer";
  showConnection("Out of date", `${why}. This page is as it was at ${lastHeard.toLocaleTimeString()}.`);
}

async function refresh() {
  clearTimeout(timer);
  const [began, turn] = [performance.now(), ++latest];
  const late = setTimeout(() => turn === latest && showFailure(), LATE_MS);
  try {
    const response = await ask(location.href, { "If-None-Match": version });
    const text = await response.text();
    if (turn !== latest) return;
    if (response.ok) {
      version = response.headers.get("ETag") || "";
      show(new DOMParser().parseFromString(text, "text/html"));
    } else if (response.status !== 304) {
      throw response;
    }
    await Promise.all(afterEachRefresh.map((work) => work()));
    lastHeard = new Date();
    showConnection("Live");
  } catch (failure) {
    if (turn === latest) showFailure(failure);
  } finally {
    clearTimeout(late);
  }
  const rest = Math.min(Math.max(QUICKEST_POLL_MS, (performance.now() - began) * REST_PER_MS_OF_WORK), LONGEST_REST_MS);
  if (turn === latest && !document.hidden) timer = setTimeout(refresh, rest);
}

function trace(event) {
  const name = event.target.closest?.(".node")?.dataset.task;
  for (const each of document.querySelectorAll(".near")) each.classList.remove("near");
  if (!name) return;
  const near = new Set([name]);
  for (const edge of document.querySelectorAll(".edges path")) {
    if (edge.dataset.from !== name && edge.dataset.to !== name) continue;
    edge.classList.add("near");
    near.add(edge.dataset.from).add(edge.dataset.to);
  }
  for (const node of document.querySelectorAll(".node")) node.classList.toggle("near", near.has(node.dataset.task));
}

function switchTheme() {
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem("theme", (root.dataset.theme = dark ? "light" : "dark"));
}

root.dataset.theme = localStorage.getItem("theme") || "";
document.addEventListener("click", (event) => event.target.closest("#theme") && switchTheme());
document.addEventListener("pointerover", trace);
document.addEventListener("focusin", trace);
document.addEventListener("DOMContentLoaded", () => {
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
  localise(document);
  timer = setTimeout(refresh, QUICKEST_POLL_MS);
});
