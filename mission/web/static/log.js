// Fills each log's box, follows it, and searches it. It is loaded after live.js, which calls it with each refresh.
"use strict";

// A box that follows its log drops the lines before these. One that doesn't stops taking new ones.
const MOST_LINES = 5000;
const logViews = new WeakMap();

class LogView {
  // The box holds the lines from `start` on. Those from `resume` on may still change.
  start = 0;
  resume = null;
  hasMore = false;
  grows = true;
  // The words last searched for, the lines that have them, and which of those is shown.
  words = "";
  matches = [];
  match = -1;
  followed = false;
  queue = Promise.resolve();

  constructor(element) {
    this.element = element;
    this.box = element.querySelector(".log");
    this.field = element.querySelector("[type=search]");
    const actions = {
      earlier: () => this.start && this.showEarlier(),
      later: () => this.hasMore && this.showLater(true),
      end: () => this.showEnd(),
      previous: () => this.find(-1),
    };
    for (const [name, action] of Object.entries(actions)) {
      this.part(name).addEventListener("click", () => this.run(action).catch(showFailure));
    }
    this.field.form.addEventListener("submit", (event) => {
      event.preventDefault();
      this.run(() => this.find(1)).catch(showFailure);
    });
    this.box.addEventListener("scroll", () => this.describe());
    new ResizeObserver(() => this.followed && (this.box.scrollTop = this.box.scrollHeight)).observe(this.box);
  }

  part = (name) => this.element.querySelector(`[data-part=${name}]`);
  line = (position) => [...this.box.children].find((line) => Number(line.dataset.at) === position);

  // One request at a time, since each starts from where the last one left the box.
  run(action) {
    const done = this.queue.then(action).then(() => this.describe());
    this.queue = done.catch(() => {});
    return done;
  }

  async get(path, query) {
    const response = await ask(`${this.element.dataset.log}${path}?${new URLSearchParams(query)}`);
    if (!response.ok) throw response;
    return response.json();
  }

  get follows() {
    const [box, selection] = [this.box, getSelection()];
    const selected = !selection.isCollapsed && selection.getRangeAt(0).intersectsNode(box);
    return !this.hasMore && !selected && this.match < 0 && box.scrollTop + box.clientHeight >= box.scrollHeight - 8;
  }

  async update() {
    if (this.resume === null) return this.showEnd();
    if (!this.grows || this.hasMore) return;
    if (!this.follows) {
      this.hasMore = this.box.children.length > MOST_LINES;
      return this.hasMore || this.showLater(false);
    }
    const page = await this.get("", { newest: this.resume });
    if (!this.follows) return;
    this.take(page, page.start !== this.resume);
    while (this.box.children.length > MOST_LINES) {
      this.box.firstChild.remove();
      this.start = Number(this.box.firstChild.dataset.at);
    }
    this.box.scrollTop = this.box.scrollHeight;
  }

  // Puts a page in place of the lines from its start on, or of them all. A line that is the same is not touched.
  take(page, alone) {
    if (alone) {
      this.box.replaceChildren();
      this.start = page.start;
    }
    const old = new Map();
    for (let line = this.box.lastChild; line && Number(line.dataset.at) >= page.start; line = line.previousSibling) {
      old.set(line.dataset.at, line);
    }
    let last = [...old.values()].at(-1)?.previousSibling ?? (old.size ? null : this.box.lastChild);
    for (const fresh of parseLines(page)) {
      const kept = old.get(fresh.dataset.at);
      if (old.delete(fresh.dataset.at)) merge(kept, fresh);
      else this.box.insertBefore(fresh, last ? last.nextSibling : this.box.firstChild);
      last = kept ?? fresh;
    }
    for (const line of old.values()) line.remove();
    [this.resume, this.hasMore, this.grows] = [page.resume, page.has_more, page.grows];
    this.mark();
  }

  async showEnd() {
    const page = await this.get("", {});
    [this.words, this.matches, this.match] = ["", [], -1];
    this.part("count").textContent = "";
    this.take(page, true);
    this.box.scrollTop = this.box.scrollHeight;
  }

  async showLater(scroll) {
    const height = this.box.scrollHeight;
    this.take(await this.get("", { after: this.resume }), false);
    if (scroll) this.box.scrollTop = height - this.box.clientHeight / 2;
  }

  async showEarlier() {
    const page = await this.get("", { before: this.start });
    const height = this.box.scrollHeight;
    this.box.prepend(...parseLines(page));
    this.start = page.start;
    this.box.scrollTop = this.box.scrollHeight - height - this.box.clientHeight / 2;
  }

  async find(step) {
    const shown = this.field.value === this.words ? this.matches[this.match] : undefined;
    if (shown === undefined || this.grows) {
      const words = this.field.value;
      const found = words ? await this.get("/matches", { q: words }) : { positions: [] };
      [this.words, this.matches, this.isCut] = [words, found.positions, found.is_cut];
    }
    const { matches } = this;
    const next = step > 0 ? matches.findIndex((at) => at > shown) : matches.findLastIndex((at) => at < shown);
    this.match = next >= 0 ? next : step > 0 ? Math.min(0, matches.length - 1) : matches.length - 1;
    const count = `${this.match + 1} of ${this.isCut ? "the first " : ""}${matches.length.toLocaleString()}`;
    this.part("count").textContent = matches.length ? count : this.words && "No line has that";
    const position = matches[this.match];
    if (position !== undefined && !this.line(position)) this.take(await this.get("", { around: position }), true);
    this.mark();
    const line = this.line(position);
    if (line) this.box.scrollTop = line.offsetTop - this.box.clientHeight / 3;
  }

  mark() {
    this.box.querySelector(".match")?.classList.remove("match");
    if (this.match >= 0) this.line(this.matches[this.match])?.classList.add("match");
  }

  describe() {
    const [follows, isEmpty] = [this.follows, !this.box.firstChild];
    this.followed = follows;
    // A button that was truly disabled would lose the keyboard's focus.
    this.part("earlier").setAttribute("aria-disabled", !this.start);
    this.part("later").setAttribute("aria-disabled", !this.hasMore);
    const running = follows ? (isEmpty ? "Nothing printed yet" : "Following") : "Paused";
    this.part("state").textContent = this.grows ? running : isEmpty ? "Nothing was printed" : "";
  }
}

function parseLines(page) {
  const holder = document.createElement("template");
  holder.innerHTML = page.html;
  return [...holder.content.children];
}

function updateLogs() {
  const updates = [...document.querySelectorAll("details[open] > [data-log]")].map((element) => {
    if (!logViews.has(element)) logViews.set(element, new LogView(element));
    const view = logViews.get(element);
    return view.run(() => view.update());
  });
  return Promise.all(updates);
}

afterEachRefresh.push(updateLogs);
document.addEventListener("DOMContentLoaded", () => {
  document.addEventListener("toggle", () => updateLogs().catch(showFailure), true);
  updateLogs().catch(showFailure);
});
