// Keeps a page in step with the server's. The server does all the rendering.
"use strict";

const QUICKEST_POLL_MS = 1000;
// A page that is slow to make is asked for less often.
const REST_PER_MS_OF_WORK = 4;

const root = document.documentElement;
const byId = (id) => document.getElementById(id);
let version = "";
let latest = 0;
let timer;

function localise(scope) {
  for (const time of scope.querySelectorAll("time")) {
    time.textContent = new Date(time.dateTime).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });
  }
}

// Only what differs is touched, so focus, scrolling, typed text and open sections stay as they are.
function merge(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  if (old.isEqualNode(fresh)) return;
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

const logs = () => [...document.querySelectorAll(".log")];

function show(page) {
  const scrolledBack = logs().filter((log) => log.scrollTop + log.clientHeight < log.scrollHeight - 8);
  localise(page);
  document.dispatchEvent(new CustomEvent("beforeupdate", { detail: page }));
  document.title = page.title;
  merge(byId("main"), page.getElementById("main"));
  for (const log of logs()) if (!scrolledBack.includes(log)) log.scrollTop = log.scrollHeight;
}

async function refresh() {
  clearTimeout(timer);
  const [began, turn] = [performance.now(), ++latest];
  let state = "Live";
  try {
    const response = await fetch(location.href, { headers: { "If-None-Match": version } });
    const text = await response.text();
    if (turn !== latest) return;
    if (response.ok) {
      version = response.headers.get("ETag") || "";
      show(new DOMParser().parseFromString(text, "text/html"));
    } else if (response.status !== 304) {
      state = byId("refusal") ? "" : "Out of date";
    }
  } catch {
    state = "Out of date";
  }
  if (byId("connection").textContent !== state) byId("connection").textContent = state;
  byId("connection").className = state === "Live" ? "good" : "bad";
  const rest = Math.max(QUICKEST_POLL_MS, (performance.now() - began) * REST_PER_MS_OF_WORK);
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

root.dataset.theme = localStorage.getItem("theme") || "";
byId("theme").addEventListener("click", () => {
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem("theme", (root.dataset.theme = dark ? "light" : "dark"));
});
document.addEventListener("pointerover", trace);
document.addEventListener("focusin", trace);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
localise(document);
for (const log of logs()) log.scrollTop = log.scrollHeight;
timer = setTimeout(refresh, QUICKEST_POLL_MS);
