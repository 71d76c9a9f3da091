// Sends the operator's actions, and sees to it that each is on what the operator has read.
// It is loaded after live.js, and uses its `byId` and `refresh`.
"use strict";

{
  // How long a button that has come under a resting pointer takes no click.
  const NOTICE_MS = 1500;
  const ACTION = "form[data-post] button";

  const sending = new WeakSet();
  let pointer = null;
  let arrived = null;
  let shownAt = Infinity;
  // Where the link was clicked that led to this page.
  const cameBy = JSON.parse(sessionStorage.getItem("link"));
  sessionStorage.removeItem("link");
  let settledCount = 0;

  const element = (tag, properties, ...children) => {
    const made = Object.assign(document.createElement(tag), properties);
    made.append(...children);
    return made;
  };

  function complain(message) {
    const parts = message.split("`").map((part, at) => (at % 2 ? element("code", {}, part) : part));
    byId("problem-text").replaceChildren(...parts);
    byId("problem").hidden = !message;
  }

  // Cards

  // A card that no longer waits keeps its place and its size, so that the next one can't take them.
  function settle(card) {
    const footer = card.querySelector("footer");
    const hadFocus = card.contains(document.activeElement);
    const outcome = element("div", { className: "outcome", tabIndex: -1, role: "status" });
    const hide = element("button", { type: "button", className: "hide" }, "Hide");
    const typed = footer.querySelector("textarea")?.value.trim();
    if (typed) card.dataset.typed = typed;
    for (const part of [card.querySelector("h3"), footer]) {
      part.style.minHeight = `${part.getBoundingClientRect().height}px`;
    }
    footer.replaceChildren(outcome, hide);
    card.classList.replace("asking", "settled");
    card.removeAttribute("aria-labelledby");
    for (const each of [card, ...card.querySelectorAll("[id]")]) each.id = `settled-${++settledCount}`;
    if (hadFocus) outcome.focus({ preventScroll: true });
  }

  function explain(card, page) {
    const decision = page.querySelector(`[data-answers="${card.dataset.key}"]`);
    const outcome = card.querySelector(".outcome");
    if (decision && !card.dataset.decided) {
      card.dataset.decided = "yes";
      card.querySelector("h3").textContent = `Decided: ${card.dataset.subject}`;
      outcome.replaceChildren(decision.firstElementChild.cloneNode(true));
    } else if (!outcome.hasChildNodes()) {
      card.querySelector("h3").textContent = `Out of date: ${card.dataset.subject}`;
      outcome.append("This card is out of date. What waits now is below.");
    } else {
      return;
    }
    const isRecorded = decision?.querySelector("q")?.textContent.trim() === card.dataset.typed;
    if (card.dataset.typed && !isRecorded) {
      outcome.append(element("p", { className: "words" }, `Your words were not recorded: ${card.dataset.typed}`));
    }
  }

  // Gives a fresh page the cards of this one, in their present order, with new cards after them.
  function holdCards(page) {
    const held = [...(byId("queue")?.children ?? [])];
    const title = page.getElementById("title");
    // Once a mission has ended, no card can follow.
    if (!held.length || !title || page.querySelector("[data-ended]")) return;
    if (!page.getElementById("queue")) {
      const heading = element("h2", {}, "Nothing waits now");
      title.after(element("section", { id: "waiting" }, heading, element("div", { id: "queue" })));
    }
    const kept = held.map((card) => {
      const fresh = card.matches(".asking") && page.getElementById(card.id);
      if (fresh) return fresh;
      if (card.matches(".asking")) settle(card);
      explain(card, page);
      return card.cloneNode(true);
    });
    page.getElementById("queue").prepend(...kept);
  }

  function hide(card) {
    watchPointer();
    const next = card.nextElementSibling;
    card.remove();
    if (!byId("waiting").querySelector(".card")) byId("waiting").remove();
    focusOn(next?.querySelector("h3") ?? byId("verdict"));
  }

  function focusOn(target) {
    target.tabIndex = -1;
    target.focus({ preventScroll: true });
  }

  // The pointer

  const buttonAt = (point) => point && document.elementFromPoint(point.x, point.y)?.closest(ACTION);
  const isRecent = (at) => performance.now() - at < NOTICE_MS;
  const hasJustArrived = (button) =>
    (arrived?.button === button && isRecent(arrived.at)) || (buttonAt(cameBy) === button && isRecent(shownAt));

  // Call this just before the page changes.
  function watchPointer() {
    const before = buttonAt(pointer);
    queueMicrotask(() => {
      const now = buttonAt(pointer);
      if (now && now !== before) arrived = { button: now, at: performance.now() };
    });
  }

  function onClick(event) {
    const button = event.target.closest(`${ACTION}, .hide`);
    if (event.target.closest("#problem button")) complain("");
    if (event.detail && event.target.closest("a")) sessionStorage.setItem("link", JSON.stringify(pointer));
    if (!button) return;
    // `detail` counts the clicks of a double click, and is 0 for a key.
    if (event.detail > 1) {
      event.preventDefault();
    } else if (button.matches(".hide")) {
      hide(button.closest(".card"));
    } else if (event.detail && hasJustArrived(button)) {
      event.preventDefault();
      complain("That button had only just appeared there, so nothing was done. Have a look, and click again.");
    }
  }

  // Actions

  // What is typed in a card outlasts turning the pages of its files.
  const draftKey = (field) => `draft ${field.closest(".card").id}`;
  const drafts = (scope) => scope.querySelectorAll(".asking textarea");

  function bodyOf(form) {
    const body = JSON.parse(form.dataset.with);
    for (const [name, value] of new FormData(form)) {
      const [key, inner] = name.split(".");
      body[key] = inner ? { ...body[key], [inner]: value } : value;
    }
    return body;
  }

  async function post(address, body) {
    const unknown = "It may not have been done. It is safe to try again.";
    try {
      const headers = { "Content-Type": "application/json" };
      const response = await fetch(address, { method: "POST", headers, body: JSON.stringify(body) });
      if (response.ok) return "";
      const { error } = await response.json();
      return `${error[0].toUpperCase()}${error.slice(1)}${response.status >= 500 ? `\n${unknown}` : ""}`;
    } catch {
      return `The server did not answer. ${unknown}`;
    }
  }

  async function act(event) {
    const form = event.target;
    if (!form.dataset.post) return;
    event.preventDefault();
    if (sending.has(form)) return;
    const body = bodyOf(form);
    if (form.dataset.ask && (body.reason = prompt(form.dataset.ask)) === null) return;
    sending.add(form);
    form.ariaBusy = "true";
    const problem = await post(`${form.dataset.post}/${event.submitter.value}`, body);
    complain(problem);
    // After a failure the form is free at once, since the page may be as slow to come as the action was.
    if (!problem) {
      for (const field of drafts(form)) sessionStorage.removeItem(draftKey(field));
      form.reset();
      await refresh();
    }
    form.ariaBusy = null;
    sending.delete(form);
    if (problem) await refresh();
    if (!form.isConnected && document.activeElement === document.body) focusOn(byId("verdict"));
  }

  document.addEventListener("beforeupdate", ({ detail: page }) => {
    watchPointer();
    holdCards(page);
  });
  for (const type of ["pointermove", "pointerdown"]) {
    document.addEventListener(type, (event) => (pointer = { x: event.clientX, y: event.clientY }));
  }
  document.addEventListener("DOMContentLoaded", () => {
    shownAt = performance.now();
    for (const field of drafts(document)) field.value ||= sessionStorage.getItem(draftKey(field)) ?? "";
  });
  document.addEventListener("input", ({ target }) => {
    if (target.matches(".asking textarea")) sessionStorage.setItem(draftKey(target), target.value);
  });
  document.addEventListener("click", onClick);
  document.addEventListener("submit", act);
}
