// Every Node process of a run loads this first. It hooks the process if that is a test runner, or may become one.
"use strict";

try {
  const isMainThread = require("worker_threads").isMainThread;
  if (process.env.MISSION_VITEST_RUN) {
    require("./vitest.cjs").hookWorker();
  } else if (isMainThread && !process.env.MISSION_INSIDE_TESTS) {
    if (process.env.NODE_TEST_CONTEXT) require("./node_test.cjs").hookFile();
    else if (process.execArgv.includes("--test")) require("./node_test.cjs").hookParent();
    else if (/\/vitest(\.mjs|\/dist\/cli\.m?js)?$/.test(process.argv[1])) require("./vitest.cjs").hook();
    else require("./jest.cjs").hook();
  }
} catch (error) {
  // A Node that is too old for the hooks runs the tests without them.
}
