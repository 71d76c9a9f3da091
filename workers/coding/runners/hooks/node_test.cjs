// Hooks `node --test`. A reporter would get its events too late to name a test that loops for ever, and none at all
// for one that calls `process.exit`. So each file's own process records its tests, from Node's objects for them.
"use strict";

const { createHook } = require("async_hooks");
const records = require("./records.cjs");

const RUNNER = "node --test";
const unfinished = new Set();
const keys = new Map();
const ended = new WeakSet();
const causes = new Set();
let root;

const isSuite = (test) => test.constructor.name === "Suite";
// The root and the hooks have no parent, and a FileTest stands for another process.
const isDeclared = (test) => test.parent && test.constructor.name !== "FileTest" && !test.filtered;

function identify(test, entry) {
  const suites = [];
  let outermost = test;
  for (; outermost.parent.parent; outermost = outermost.parent) suites.unshift(outermost.parent.name);
  const file = entry ?? outermost.entryFile ?? outermost.loc?.file ?? "";
  return { file: file.replace(/^file:\/\//, ""), suites, name: test.name };
}

function recordEnd(test, entry) {
  const found = identify(test, entry);
  const cause = test.error?.cause ?? test.error;
  causes.add(cause);
  const fields = { key: keys.get(test) };
  const passed = test.passed && test.subtests.every((subtest) => subtest.passed || subtest.isTodo || subtest.filtered);
  if (!isSuite(test) && !passed && !test.isTodo) {
    const message = records.messageOf(cause ?? "a subtest failed");
    records.recordTest("ended", { ...found, outcome: "failed", message }, fields);
  } else if (test.skipped || (test.isTodo && !isSuite(test))) {
    const note = typeof test.message === "string" ? test.message : "";
    const message = test.isTodo && !test.skipped && !passed ? records.EXPECTED_FAILURE : note;
    records.recordTest("ended", { ...found, outcome: "skipped", message }, fields);
  } else if (!isSuite(test)) {
    records.recordTest("ended", { ...found, outcome: "passed" }, fields);
  } else if (["testCodeFailure", "hookFailed"].includes(test.error?.failureType) && !test.isTodo) {
    records.recordUnloaded(found.file, cause);
  }
}

// Node doesn't export the class of its tests, but each test is an AsyncResource.
function watchTests(entry) {
  const finder = createHook({
    init(id, type, trigger, test) {
      if (type !== "Test" || typeof test.postRun !== "function") return;
      finder.disable();
      let prototype = Object.getPrototypeOf(test);
      while (prototype.constructor.name !== "Test") prototype = Object.getPrototypeOf(prototype);
      records.wrap(prototype, "start", function (start) {
        if (isDeclared(this)) {
          if (!root) records.enterTests();
          root = root ?? this.parent;
          unfinished.add(this);
        }
        return start();
      });
      records.wrap(prototype, "run", function (run) {
        if (unfinished.has(this) && !this.skipped) {
          keys.set(this, String(keys.size));
          records.recordTest("begun", identify(this, entry), { key: keys.get(this) });
        }
        return run();
      });
      records.wrap(prototype, "postRun", function (postRun) {
        // First, since `postRun` may go straight on to the next test.
        if (isDeclared(this) && !ended.has(this)) recordEnd(this, entry);
        ended.add(this);
        unfinished.delete(this);
        return postRun();
      });
    },
  }).enable();
}

function finish(fields) {
  const left = [...unfinished].filter(isDeclared).length;
  records.record("finished", { ...fields, cut_short: left ? "exited before its tests had ended" : null });
}

exports.hookFile = function () {
  const entry = process.argv[1];
  const hasHookedParent = Boolean(process.env.MISSION_NODE_TEST_PARENT);
  const uncaught = [];
  records.enterTests();
  records.record("started", { runner: RUNNER });
  watchTests(entry);
  process.on("uncaughtExceptionMonitor", (error) => uncaught.push(error));
  records.atVeryEnd((code) => {
    const stray = code ? uncaught.filter((error) => !causes.has(error)) : [];
    for (const { error } of root?.hooks.after ?? []) if (error) stray.push(error.cause ?? error);
    if (stray.length) {
      records.recordUnloaded(entry, stray[0]);
      if (!keys.size) unfinished.clear();
    } else if (code && !records.hasFailed() && !unfinished.size) {
      records.recordUnloaded(entry, `it exited with code ${code}`);
    } else if (!root) {
      records.recordTest("ended", { file: entry, suites: [], name: records.WHOLE_FILE, outcome: "passed" });
    }
    finish({ exit_code: hasHookedParent ? 0 : code });
  });
};

exports.hookParent = function () {
  const options = process.execArgv.join(" ");
  process.env.MISSION_NODE_TEST_PARENT = "1";
  records.record("started", { runner: RUNNER });
  // With `--test-isolation=none` the tests run in this process.
  watchTests(undefined);
  records.atVeryEnd((code) => {
    finish({});
    const hasThreshold = /--test-coverage-(lines|branches|functions)/.test(options);
    if (code === 1 && !hasThreshold && (records.hasFailed() || records.laterProcessFailed())) process.exitCode = 0;
  });
};
