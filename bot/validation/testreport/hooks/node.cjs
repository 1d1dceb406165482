// Preloaded into every Node.js process of a check. Records the results of node:test, Mocha, AVA, Jest and Vitest.
// It observes the runners and adds no reporter, since a reporter option would replace the project's own.
'use strict';
const EventEmitter = require('events');
const Module = require('module');
const { appendFileSync } = require('fs'); // bound before a test can mock it
const { resolve } = require('path');
const { stringify } = JSON;

const reportDir = process.env.AFK_TEST_REPORTS;
const reportFile = `${reportDir}/${process.pid}-${process.hrtime.bigint()}.jsonl`;
const script = process.argv[1] || '';
/** @type {string | undefined} The runner that this process records. Any other is started by a test. */
let activeRunner;

/**
 * @param {'start' | 'end' | 'broken' | 'pass' | 'fail' | 'skip'} event
 * @param {string} [suite] The test file, or the runner's name.
 * @param {string[]} [titles] The names of the enclosing groups and of the test.
 * @param {unknown} [output]
 */
function writeRecord(event, suite, titles = [], output = '') {
  const name = titles.join(' > ').slice(0, 2000);
  const title = titles.slice(-1).join().slice(0, 2000);
  appendFileSync(reportFile, stringify({ event, suite, file: suite, name, title, output: String(output).slice(0, 2000) }) + '\n');
}

/**
 * Wraps `callback` so that its errors cannot affect the runner.
 * @param {(...args: any[]) => void} callback
 * @returns {(...args: any[]) => void}
 */
const ignoreErrors = (callback) => (...args) => {
  try {
    callback(...args);
  } catch {}
};

/**
 * Starts the report unless it has started, and returns whether it is the report of `runner`.
 * @param {string} runner
 * @param {string} [suite] Reported as broken if the run does not end.
 */
function startReport(runner, suite = runner) {
  if (!activeRunner) {
    activeRunner = runner;
    delete process.env.AFK_TEST_REPORTS;
    const nodeOptions = (process.env.NODE_OPTIONS || '').replace(/--require=\S+\/afk\.cjs ?/, '');
    if (nodeOptions) process.env.NODE_OPTIONS = nodeOptions;
    else delete process.env.NODE_OPTIONS;
    writeRecord('start', suite);
  }
  return activeRunner === runner;
}

let hasTestStream = false;

/** @param {EventEmitter} stream A TestsStream of node:test. */
function observeNodeTest(stream) {
  if (hasTestStream || !startReport('node:test')) return;
  hasTestStream = true;
  /** @type {string[]} */
  const parents = [];
  stream.on('test:start', ignoreErrors((test) => parents.splice(test.nesting, Infinity, test.name)));
  stream.on('test:plan', ignoreErrors((plan) => plan.nesting === 0 && writeRecord('end')));
  for (const event of /** @type {const} */ (['pass', 'fail'])) {
    stream.on(`test:${event}`, ignoreErrors(({ name, nesting, file, skip, todo, details }) => {
      const { error, type } = details;
      // test.file is the caller of test(), which may be a helper.
      const suite = process.env.NODE_TEST_CONTEXT ? script : (file || script).replace(/^file:\/\//, '');
      const isFile = nesting === 0 && resolve(name) === suite; // it failed outside any test, or has none
      if (isFile && error) writeRecord('broken', suite);
      else if (type !== 'suite') writeRecord(skip || todo ? 'skip' : event, suite, [...parents.slice(0, nesting), name], error?.message);
      else if (error && error.failureType !== 'subtestsFailed') writeRecord('broken', suite);
    }));
  }
}

/** Some versions of `node --test` preload only into the files' processes. A file without tests is itself one. */
function observeNodeTestFile() {
  startReport('node:test', script);
  process.on('exit', ignoreErrors((exitCode) => {
    if (hasTestStream || exitCode !== 0) return;
    writeRecord('pass', script, [script]);
    writeRecord('end');
  }));
}

let isMochaRunning = false;

/** @param {EventEmitter} runner A Runner of Mocha. */
function observeMocha(runner) {
  if (isMochaRunning || !startReport('mocha')) return;
  isMochaRunning = true;
  for (const [name, event] of /** @type {const} */ ([['pass', 'pass'], ['fail', 'fail'], ['pending', 'skip']])) {
    runner.on(name, ignoreErrors((test, error) => {
      if (test.type === 'test' || event !== 'fail') writeRecord(event, test.file, test.titlePath(), error?.message);
      else writeRecord('broken', test.file || 'mocha');
    }));
  }
  runner.on('end', ignoreErrors(() => {
    isMochaRunning = false;
    writeRecord('end');
  }));
}

/** @param {EventEmitter} worker A worker thread or child process of AVA. */
function observeAva(worker) {
  if (!activeRunner) process.on('exit', ignoreErrors(() => writeRecord('end')));
  startReport('ava');
  const recordMessage = ignoreErrors(({ ava: { type, testFile, title, skip, todo, knownFailing, err } }) => {
    if (type === 'test-passed') writeRecord(knownFailing ? 'skip' : 'pass', testFile, [title]);
    else if (type === 'test-failed') writeRecord('fail', testFile, [title], err?.message);
    else if (type === 'selected-test' && (skip || todo)) writeRecord('skip', testFile, [title]);
    else if (['hook-failed', 'uncaught-exception', 'unhandled-rejection'].includes(type)) writeRecord('broken', testFile);
  });
  const { emit } = worker;
  worker.emit = (event, ...args) => {
    const hasListeners = emit.call(worker, event, ...args); // AVA's listener sets testFile
    if (event === 'message') recordMessage(args[0]);
    return hasListeners;
  };
}

/** node:test, Mocha and AVA publish results on an EventEmitter, and every EventEmitter calls `init`. */
function hookEventEmitters() {
  const isAva = /\/ava(\/entrypoints\/cli\.m?js)?$/.test(script) && !process.argv.some((arg) => arg === '--tap' || arg === '-t');
  const inspectEmitter = ignoreErrors((emitter) => {
    const { name, constants } = emitter.constructor;
    if (name === 'TestsStream') observeNodeTest(emitter);
    else if (name === 'Suite' && constants?.EVENT_FILE_PRE_REQUIRE) startReport('mocha'); // before it loads test files
    else if (name.endsWith('Runner') && constants?.EVENT_TEST_PASS) observeMocha(emitter);
    else if (isAva && (name === 'Worker' || name === 'ChildProcess')) observeAva(emitter);
  });
  const { init } = /** @type {any} */ (EventEmitter);
  /** @type {any} */ (EventEmitter).init = function (/** @type {unknown[]} */ ...args) {
    init.apply(this, args);
    inspectEmitter(this);
  };
}

/** @param {any} results Jest's AggregatedResult. */
function recordJest(results) {
  for (const { testFilePath, testExecError, testResults } of results.testResults) {
    if (testExecError) writeRecord('broken', testFilePath);
    for (const { status, ancestorTitles, title, failureMessages } of testResults) {
      const event = status === 'passed' ? 'pass' : status === 'failed' ? 'fail' : 'skip';
      writeRecord(event, testFilePath, [...ancestorTitles, title], failureMessages?.[0]);
    }
  }
  writeRecord('end');
}

function hookJest() {
  const { _load: load } = /** @type {any} */ (Module);
  /** @type {any} */ (Module)._load = function (/** @type {unknown[]} */ ...args) {
    const exports = load.apply(this, args);
    if (args[0] !== '@jest/core' || !exports.runCLI) return exports;
    const runCLI = async (/** @type {unknown[]} */ ...options) => {
      ignoreErrors(startReport)('jest');
      const run = await exports.runCLI(...options);
      ignoreErrors(() => recordJest(run.results))();
      return run;
    };
    return Object.create(exports, { runCLI: { value: runCLI, enumerable: true } });
  };
}

/**
 * @param {any} task A file, suite or test of Vitest.
 * @param {string} file
 * @param {string[]} titles
 */
function recordVitestTask({ tasks, result }, file, titles) {
  const message = result?.errors?.[0]?.message;
  if (!tasks) return writeRecord(['pass', 'fail'].includes(result?.state) ? result.state : 'skip', file, titles, message);
  if (message) writeRecord('broken', file);
  for (const child of tasks) recordVitestTask(child, file, [...titles, child.name]);
}

/** Vitest does not export its main class, so this appends a statement to the module that declares it. */
function hookVitest() {
  const recordRun = ignoreErrors((vitest, event) => {
    if (event === 'onInit') startReport('vitest');
    if (event !== 'onFinished' && event !== 'onTestRunEnd') return;
    for (const file of vitest.state.getFiles()) recordVitestTask(file, file.filepath, []);
    if (vitest.state.getUnhandledErrors().length === 0) writeRecord('end');
  });
  const hooks = Module.registerHooks({
    load(url, context, nextLoad) {
      const loaded = nextLoad(url, context);
      if (!url.includes('/vitest/dist/') || !/^(class Vitest|var Vitest = class) \{/m.test(String(loaded.source))) return loaded;
      return { ...loaded, source: `${loaded.source}\n;process.emit('afk:vitest', Vitest);` };
    },
  });
  process.once('afk:vitest', ignoreErrors(({ prototype }) => {
    hooks.deregister();
    const { report } = prototype;
    prototype.report = function (/** @type {unknown[]} */ ...args) {
      recordRun(this, args[0]);
      return report.apply(this, args);
    };
  }));
}

if (reportDir) {
  ignoreErrors(() => {
    hookEventEmitters();
    if (process.env.NODE_TEST_CONTEXT && script) observeNodeTestFile();
    else if (/\/vitest(\.m?js)?$/.test(script)) hookVitest();
    else if (/jest|react-scripts|craco|vue-cli-service/.test(script)) hookJest();
  })();
}
