// Writes the records that `hook_records.py` reads. Each is written at once, so that a hang or a crash loses none.
"use strict";

// Tests may replace any of these.
const { openSync, writeSync, readdirSync, readFileSync } = require("fs");
const { join, relative } = require("path");
const { stringify } = JSON;
const { threadId } = require("worker_threads");
const settings = require("./settings.json");

const FOLDER = join(__dirname, "records");
const MOST_CHARACTERS = 2000;
const WHOLE_FILE = "(whole file)";
const EXPECTED_FAILURE = "expected to fail";
const name = `${Date.now()}000000-${process.pid}-${threadId}`;
let descriptor;
let failed = false;

// Half of a surrogate pair is not valid JSON to the reader.
const encodable = (key, value) => (typeof value === "string" ? value.replace(/\p{Surrogate}/gu, "\ufffd") : value);

function record(event, fields) {
  if (descriptor === undefined) descriptor = openSync(join(FOLDER, name), "a");
  writeSync(descriptor, `${stringify({ event, ...fields }, encodable)}\n`);
}

function fromTop(path) {
  const inside = relative(settings.work, path);
  return inside.startsWith("../") ? path : inside;
}

// Returns an error's own words, without its stack.
function messageOf(error) {
  let text;
  try {
    text = error?.message ? `${error.name ?? "Error"}: ${error.message}` : String(error ?? "");
  } catch {
    text = "a value that can't be shown was thrown";
  }
  return text.split(/\n\s+at |\nRequire stack:/)[0].slice(0, MOST_CHARACTERS);
}

// `test` has the fields of a `Case`, with a whole path as its file. `fields` are the record's others.
function recordTest(event, test, fields) {
  record(event, { ...fields, case: { outcome: "failed", ...test, file: fromTop(test.file) } });
  if (event === "ended" && test.outcome === "failed" && !fields?.until) failed = true;
}

function recordUnloaded(file, error) {
  record("unloaded", { unit: fromTop(file), error: messageOf(error) });
  failed = true;
}

// Whether a process that started after this one has recorded a failure.
function laterProcessFailed() {
  const failure = /^\{"event":("unloaded"|"ended".*"outcome":"failed")/m;
  return readdirSync(FOLDER).some((other) => other > name && failure.test(readFileSync(join(FOLDER, other), "utf8")));
}

// Gives the tests the environment that they would have had, and leaves alone any runner that they start.
function enterTests() {
  const { env } = process;
  env.MISSION_INSIDE_TESTS = "1";
  if (env.PATH) env.PATH = env.PATH.replace(`${join(__dirname, "bin")}:`, "");
  env.NODE_OPTIONS = (env.NODE_OPTIONS ?? "").replace(settings.option, "").trim();
  if (!env.NODE_OPTIONS) delete env.NODE_OPTIONS;
}

// Calls back after every listener for `exit`, since those may still change the exit code.
function atVeryEnd(callback) {
  wrap(process, "emit", (emit, event, code) => {
    let result;
    try {
      result = emit();
    } catch (error) {
      // Node ends at once with this code, and with no `exit` event.
      if (event === "uncaughtException") callback(7);
      throw error;
    }
    if (event === "exit") callback(Number(process.exitCode ?? code ?? 0));
    return result;
  });
}

// Replaces a method with one that is given the original, bound to its object and its arguments.
function wrap(object, method, replacement) {
  const original = object[method];
  object[method] = function (...given) {
    return replacement.call(this, () => original.apply(this, given), ...given);
  };
}

module.exports = {
  EXPECTED_FAILURE,
  WHOLE_FILE,
  atVeryEnd,
  enterTests,
  hasFailed: () => failed,
  laterProcessFailed,
  messageOf,
  record,
  recordTest,
  recordUnloaded,
  wrap,
};
