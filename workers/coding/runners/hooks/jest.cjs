// Hooks jest where it reads its settings, which it does however it is started. This file is also its reporter.
"use strict";

const Module = require("module");
const records = require("./records.cjs");

const OUTCOMES = { passed: "passed", failed: "failed" };
const RUN_EVERYTHING_ONCE = {
  bail: 0,
  ci: true,
  onlyFailures: false,
  updateSnapshot: "none",
  watch: false,
  watchAll: false,
};
let failedOtherwise = false;

// jest prints a file's error under a heading, and follows it with advice or an excerpt of the code.
function loadErrorOf({ testExecError }) {
  const text = String(testExecError.message || testExecError.stack || "").replace(/\x1b\[[0-9;]*m/g, "");
  const details = text.split(/\n\s*Details:\n/).pop();
  return (/^\s*\w*Error: .*/m.exec(details)?.[0] ?? details.split("\n\n")[0]).replace(/ \(\d+:\d+\):?$/m, "");
}

function recordResult(file, result, fields) {
  const isExpected = result.failing && result.status === "passed";
  const outcome = isExpected ? "skipped" : (OUTCOMES[result.status] ?? "skipped");
  const test = { file, suites: result.ancestorTitles, name: result.title, outcome };
  const note = isExpected ? records.EXPECTED_FAILURE : "";
  const message = outcome === "failed" ? records.messageOf(result.failureMessages[0]) : note;
  records.recordTest("ended", { ...test, message, retried: outcome === "passed" && result.invocations > 1 }, fields);
}

// What jest tells of a test as it runs may still change, and leaves out the skipped ones. It stands until the file ends.
const untilEndOf = (file) => `${process.pid} ${file}`;
const provisional = (file, test) => ({
  until: untilEndOf(file),
  key: JSON.stringify([file, test.ancestorTitles, test.title]),
});

module.exports = class Reporter {
  onRunStart() {
    records.record("started", { runner: "jest" });
  }

  onTestCaseStart({ path }, test) {
    if (test.mode === "skip" || test.mode === "todo") return;
    records.recordTest("begun", { file: path, suites: test.ancestorTitles, name: test.title }, provisional(path, test));
  }

  onTestCaseResult({ path }, result) {
    recordResult(path, result, provisional(path, result));
  }

  onTestResult({ path }, file) {
    for (const result of file.testResults) recordResult(path, result);
    // If its worker died, the provisional records are all that there is.
    if (file.testResults.length) records.record("settled", { until: untilEndOf(path) });
    if (file.testExecError) records.recordUnloaded(path, loadErrorOf(file));
  }

  onRunComplete(contexts, { wasInterrupted }) {
    records.record("finished", { cut_short: wasInterrupted ? "was interrupted" : null });
    if (!wasInterrupted) {
      records.atVeryEnd(() => records.hasFailed() && !failedOtherwise && (process.exitCode = 0));
    }
  }
};

function hookSettings(jestConfig) {
  records.wrap(jestConfig, "readConfigs", async (readConfigs) => {
    const found = await readConfigs();
    records.enterTests();
    const reporters = [...(found.globalConfig.reporters ?? [["default", {}]]), [__filename, {}]];
    return { ...found, globalConfig: Object.freeze({ ...found.globalConfig, ...RUN_EVERYTHING_ONCE, reporters }) };
  });
}

// This is how a coverage threshold fails the run.
function hookReporters({ BaseReporter }) {
  records.wrap(BaseReporter.prototype, "getLastError", (getLastError) => {
    const error = getLastError();
    failedOtherwise = failedOtherwise || Boolean(error);
    return error;
  });
}

module.exports.hook = function () {
  const hooks = new Map([
    ["jest-config", hookSettings],
    ["@jest/reporters", hookReporters],
  ]);
  const hooked = new WeakSet();
  records.wrap(Module, "_load", (load, request) => {
    const loaded = load();
    if (hooks.has(request) && !hooked.has(loaded)) {
      hooked.add(loaded);
      try {
        hooks.get(request)(loaded);
      } catch {
        // A jest that is built in another way is judged by its exit code.
        failedOtherwise = true;
      }
    }
    return loaded;
  });
};
