// Hooks vitest by listening to what it tells its reporters. `--reporter` would replace those of the project's settings.
"use strict";

const { readFileSync } = require("fs");
const Module = require("module");
const { pathToFileURL } = require("url");
const records = require("./records.cjs");

const OUTCOMES = { pass: "passed", fail: "failed", skip: "skipped", todo: "skipped" };
const POLL_MILLISECONDS = 2;
const run = process.env.MISSION_VITEST_RUN ?? String(process.pid);
const settled = new Set();
const inlineFiles = new Map();

const isTest = (task) => task.type === "test" || task.type === "custom";
const outcomeOf = (task) => OUTCOMES[task.result?.state] ?? OUTCOMES[task.mode];
const untilEndOf = (file) => `${run} ${file.id}`;
const everyTask = (task) => [task, ...(task.tasks ?? []).flatMap(everyTask)];

function identify(test, file) {
  const suites = [];
  for (let suite = test.suite; suite && !suite.filepath; suite = suite.suite) {
    if (suite.name) suites.unshift(suite.name);
  }
  const inline = inlineFiles.get(file.filepath) ?? readFileSync(file.filepath).includes("import.meta.vitest");
  inlineFiles.set(file.filepath, inline);
  return { file: file.filepath, suites, name: test.name, inline };
}

function recordResult(test, file, fields) {
  const isExpected = test.fails && outcomeOf(test) === "passed";
  const outcome = isExpected ? "skipped" : outcomeOf(test);
  const note = isExpected ? records.EXPECTED_FAILURE : (test.result?.note ?? "");
  const message = outcome === "failed" ? records.messageOf(test.result.errors?.[0]) : note;
  const retried = outcome === "passed" && test.result.retryCount > 0;
  records.recordTest("ended", { ...identify(test, file), outcome, message, retried }, fields);
}

// Records a file if it has ended. An error of a file or a suite comes from loading it, or from a hook.
function settle(file) {
  if (settled.has(file.id) || !outcomeOf(file)) return;
  const tasks = everyTask(file);
  const error = tasks.find((task) => !isTest(task) && task.result?.errors?.length)?.result.errors[0];
  if (!error && !tasks.filter(isTest).every(outcomeOf)) return;
  settled.add(file.id);
  for (const test of tasks.filter(isTest).filter(outcomeOf)) recordResult(test, file);
  records.record("settled", { until: untilEndOf(file) });
  if (error) records.recordUnloaded(file.filepath, error);
}

function runEverythingOnce(vitest) {
  for (const { config } of [vitest, ...vitest.projects]) {
    Object.assign(config, { bail: 0, watch: false });
    config.snapshotOptions.updateSnapshot = "none";
  }
  vitest.snapshot.options.updateSnapshot = "none";
}

function finish(vitest) {
  const files = vitest.state.getFiles();
  files.forEach(settle);
  const isWhole = files.every((file) => settled.has(file.id));
  records.record("finished", { cut_short: isWhole ? null : "ended before all its files had" });
  // A coverage threshold is checked after this, and sets the code again.
  if (isWhole && records.hasFailed() && !vitest.state.getUnhandledErrors().length) process.exitCode = 0;
}

function listen(Vitest) {
  let running = false;
  records.wrap(Vitest.prototype, "report", function (report, event, packs) {
    if (this.mode === "benchmark") return report();
    if (event === "onInit") {
      runEverythingOnce(this);
    } else if (!running && (event === "onPathsCollected" || event === "onTestRunStart")) {
      running = true;
      records.record("started", { runner: "vitest" });
    } else if (running && event === "onTaskUpdate") {
      const tasks = packs.map(([id]) => this.state.idMap.get(id));
      tasks.filter((task) => task?.filepath).forEach(settle);
    } else if (running && (event === "onFinished" || event === "onTestRunEnd")) {
      running = false;
      finish(this);
    }
    return report();
  });
}

exports.hook = function () {
  const loader = require.resolve("./vitest_loader.mjs");
  globalThis[Symbol.for("mission.vitest")] = listen;
  if (parseInt(process.versions.node) < 24) {
    Module.register(pathToFileURL(loader));
  } else {
    const { withHook } = require(loader);
    Module.registerHooks({ load: (url, context, nextLoad) => withHook(url, nextLoad(url, context)) });
  }
  Object.assign(process.env, { MISSION_INSIDE_TESTS: "1", MISSION_VITEST_RUN: run });
};

// A worker reports on a timer, which never fires if a test loops for ever. So it also records its tests itself.
exports.hookWorker = function () {
  delete process.env.MISSION_VITEST_RUN;
  records.enterTests();
  const running = new Set();
  const fields = (test) => ({ until: untilEndOf(test.file), key: test.id });
  let watched;

  function onCurrent(task) {
    for (const test of [...running].filter(outcomeOf)) {
      running.delete(test);
      recordResult(test, test.file, fields(test));
    }
    if (task && isTest(task) && task.mode === "run" && !task.result) {
      running.add(task);
      records.recordTest("begun", identify(task, task.file), fields(task));
    }
  }

  setInterval(() => {
    const state = globalThis.__vitest_worker__;
    if (!state || state === watched) return;
    watched = state;
    let { current } = state;
    const set = (task) => onCurrent((current = task));
    Object.defineProperty(state, "current", { get: () => current, set, enumerable: true, configurable: true });
  }, POLL_MILLISECONDS).unref();
};
