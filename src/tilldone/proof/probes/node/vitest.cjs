// Reports what vitest does, by adding a reporter to its arguments.
'use strict';
const { realpathSync } = require('fs');
const { createRequire } = require('module');
const { pathToFileURL } = require('url');
const { take, wantedPattern } = require('./channel.cjs');

// Vite loads the reporter, and some versions refuse a file outside the project. Every version
// leaves a data URL to Node, so the class is handed over through a global.
const REPORTER_URL = "data:text/javascript,export default globalThis[Symbol.for('tilldone')]";
const RUNS_NO_TESTS = /^(list|bench|init|--version|-v|--help|-h)$/;
const KINDS = { pass: 'passed', fail: 'failed' };

let say;
let wanted; // in a narrowed run
let userGaveReporters; // as arguments, which set aside those of the settings file

class Reporter {
  async onInit(vitest) {
    this.vitest = vitest;
    say('started');
    if (wanted && !vitest.config.testNamePattern && vitest.configOverride) {
      vitest.configOverride.testNamePattern = new RegExp(wanted);
    }
    if (userGaveReporters) return;
    // Our argument has set aside the reporters of the settings file, so start them here. An error
    // is left to fail the run: verify is then tried without the probes.
    const configured = await configuredReporters(vitest);
    vitest.reporters = [this, ...configured];
    await Promise.all(configured.map((reporter) => reporter.onInit?.(vitest)));
  }

  onTestRunEnd() {
    if (this.ended) return;
    this.ended = true;
    for (const file of this.vitest.state.getFiles()) reportTask(file, file.filepath, []);
    say('ended');
  }

  // The name of the same event before version 3.
  onFinished() {
    this.onTestRunEnd();
  }
}

// A task is a file, a group or a test.
function reportTask(task, file, titles) {
  const { state, errors = [] } = task.result || {};
  const message = errors.map((error) => error.message).join('\n');
  if (!task.tasks) {
    let kind = KINDS[state] || 'skipped';
    // Vitest passes a `test.fails` that fails. Like pytest's xfail, it has not shown that it works.
    if (task.fails && kind === 'passed') kind = 'skipped';
    say(kind, file, titles.join(' > '), message);
    return;
  }
  if (errors.length) say('broken', file, '', message);
  for (const inner of task.tasks) reportTask(inner, file, [...titles, inner.name]);
}

// The `reporters` of the settings file. Each is a reporter, a name, or a name with options.
async function reporterSettings(vitest) {
  const server = vitest.vite || vitest.server; // renamed in version 3
  const entries = [server.config.test?.reporters || []].flat();
  if (entries.flat().includes(REPORTER_URL)) {
    // Version 5 overwrites them with the arguments, so have it read the file again without ours.
    const { resolveConfig } = await importFromVitest('vitest/node');
    const config = await resolveConfig({ ...vitest.config.cliOptions, reporter: undefined });
    return config.test.reporters;
  }
  return entries.length ? entries : ['default'];
}

async function configuredReporters(vitest) {
  const reporters = [];
  for (const entry of await reporterSettings(vitest)) {
    const [name, options = {}] = [entry].flat();
    if (typeof name === 'string') {
      const Class = await reporterClass(vitest, name);
      reporters.push(new Class(options));
    } else {
      reporters.push(entry);
    }
  }
  return reporters;
}

async function reporterClass(vitest, name) {
  const builtIn = await builtInReporters();
  if (name in builtIn) return builtIn[name];
  const id = name === 'html' ? '@vitest/ui/reporter' : name;
  if (vitest.import) return (await vitest.import(id)).default;
  return (await vitest.runner.executeId(id)).default; // before version 3
}

// Newer versions have the table in `vitest/node`, and version 5 has no `vitest/reporters`.
async function builtInReporters() {
  const { ReportersMap } = await importFromVitest('vitest/node');
  if (ReportersMap) return ReportersMap;
  return (await importFromVitest('vitest/reporters')).ReportersMap;
}

function importFromVitest(name) {
  const file = createRequire(realpathSync(process.argv[1])).resolve(name);
  return import(pathToFileURL(file));
}

function watch() {
  const args = process.argv.slice(2);
  if (args.some((arg) => RUNS_NO_TESTS.test(arg))) return;
  wanted = wantedPattern();
  say = take('vitest');
  userGaveReporters = args.some((arg) => arg.startsWith('--reporter'));
  globalThis[Symbol.for('tilldone')] = Reporter;

  let endOfOptions = process.argv.indexOf('--');
  if (endOfOptions < 0) endOfOptions = process.argv.length;
  process.argv.splice(endOfOptions, 0, `--reporter=${REPORTER_URL}`);
}

module.exports = { watch };
