// Preloaded into every Node process of a verify command: reports what node:test, jest and mocha do,
// and gives vitest a reporter. The outermost runner takes the report's path out of the environment,
// so that runners which tests start, and the code under test, report nothing.
'use strict';
const { appendFileSync, readFileSync, existsSync } = require('fs');
const { Readable } = require('stream');
const Module = require('module');
const path = require('path');

function take(variable) {
  const report = process.env[variable];
  delete process.env[variable];
  return (runner, kind, file = '', name = '', detail = '') => {
    const event = [runner, kind, file, name, String(detail).slice(0, 2000)];
    if (report) appendFileSync(report, JSON.stringify(event) + '\n');
  };
}

// node:test allows one set of reporters, and that is the user's, so listen to its stream instead.
function onTestEvent(listener) {
  const plain = Readable.prototype.push;
  Readable.prototype.push = function push(event, encoding) {
    if (event && event.data && this.constructor.name === 'TestsStream') {
      listener(event.type, event.data);
    }
    return plain.call(this, event, encoding);
  };
}

function watchNodeTest() {
  const narrowed = process.execArgv.some((arg) => /^--test-(name|skip|only)/.test(arg));
  const titles = [];
  let say;
  const start = () => {
    say = take('TILLDONE_REPORT').bind(null, 'node:test');
    say('started');
    if (narrowed) say('narrowed');
  };
  if (process.execArgv.includes('--test')) {
    process.env.TILLDONE_FILE_REPORT = process.env.TILLDONE_REPORT;
    start();
  }
  onTestEvent((type, { name, nesting, file = '', details = {}, skip, todo }) => {
    if (!say) start();
    if (file.startsWith('file:')) file = require('url').fileURLToPath(file);
    if (type === 'test:start') titles.splice(nesting, Infinity, name);
    if (type === 'test:plan' && nesting === 0) say('ended');
    if (type !== 'test:pass' && type !== 'test:fail') return;
    const { error } = details;
    const message = error ? String((error.cause && error.cause.message) || error.message) : '';
    if (nesting === 0 && path.resolve(name) === file && existsSync(file)) {
      // A file that reported no test stands for itself.
      const text = readFileSync(file, 'utf8');
      if (error) say('broken', file);
      else if (!/node:test/.test(text)) say('passed', file, 'as a script');
      else if (!narrowed && /\b(test|it)\(/.test(text)) say('started', file);
    } else if (details.type !== 'suite' || skip || todo) {
      const kind = skip || todo ? 'skipped' : error ? 'failed' : 'passed';
      say(kind, file, [...titles.slice(0, nesting), name].join(' > '), message);
    }
  });
}

// The runner takes a file that exits half way for one that has ended, so the file itself tells.
function watchNodeTestFile() {
  const say = take('TILLDONE_FILE_REPORT').bind(null, 'node:test');
  const file = process.argv[1];
  let ended = false;
  onTestEvent((type, { nesting }) => {
    if (type === 'test:plan' && nesting === 0) ended = true;
  });
  process.on('beforeExit', () => (ended = true));
  process.on('exit', (code) => {
    if (!ended && !code && !/process\.exit\(/.test(readFileSync(file, 'utf8'))) say('started', file);
  });
}

// Arguments would replace the user's reporters, so wrap what jest's own packages export.
function watchJestAndMocha() {
  let mocha;
  let say = () => {};
  const wrappers = {
    '@jest/core': ['runCLI', (plain) => async (argv, ...rest) => {
      const report = process.env.TILLDONE_REPORT;
      if (!report) return plain(argv, ...rest);
      say = take('TILLDONE_REPORT').bind(null, 'jest');
      const asks = argv.showConfig || argv.listTests || argv.clearCache;
      if (!asks) say('started');
      const result = await plain(argv, ...rest);
      say('ended');
      process.env.TILLDONE_REPORT = report;
      return result;
    }],
    '@jest/test-result': ['addResult', (plain) => (all, result) => {
      const file = result.testFilePath;
      if (result.testExecError) say('broken', file, '', result.testExecError.message || '');
      for (const { status, ancestorTitles, title, failureMessages } of result.testResults) {
        const kind = status === 'passed' || status === 'failed' ? status : 'skipped';
        const message = (failureMessages || []).join('\n').split(/\n +at /)[0];
        say(kind, file, [...ancestorTitles, title].join(' > '), message);
      }
      return plain(all, result);
    }],
  };
  const load = Module._load;
  Module._load = function _load(request) {
    const exported = load.apply(this, arguments);
    if (!mocha && /mocha(\.c?js)?$/.test(request) && exported && exported.prototype) {
      if (exported.prototype.loadFilesAsync) watchMocha((mocha = exported));
    }
    if (request !== '@jest/core' && request !== '@jest/test-result') return exported;
    const [name, wrap] = wrappers[request];
    return Object.create(exported, { [name]: { enumerable: true, get: () => wrap(exported[name]) } });
  };
}

// Mocha has room for one reporter, so listen to its runner.
function watchMocha(Mocha) {
  const { loadFilesAsync, run } = Mocha.prototype;
  let say;
  const start = () => {
    if (say) return;
    say = take('TILLDONE_REPORT').bind(null, 'mocha');
    say('started');
  };
  Mocha.prototype.loadFilesAsync = function load(...args) {
    start();
    return loadFilesAsync.apply(this, args).catch((error) => {
      say('broken', '', '', error && error.message);
      throw error;
    });
  };
  Mocha.prototype.run = function watchedRun(...args) {
    start();
    if (this.options.grep) say('narrowed');
    const report = (kind) => (test, error) => {
      if (test.type === 'hook') say('broken', '', test.title, error && error.message);
      else say(kind, test.file || '', test.titlePath().join(' > '), error && error.message);
    };
    return run.apply(this, args).on('pass', report('passed')).on('fail', report('failed'))
      .on('pending', report('skipped')).prependListener('end', () => say('ended'));
  };
}

function watchVitest() {
  const args = process.argv.slice(2);
  if (args.some((arg) => /^(list|bench|init|--version|-v|--help|-h)$/.test(arg))) return;
  globalThis[Symbol.for('tilldone')] = take('TILLDONE_REPORT').bind(null, 'vitest');
  const added = [`--reporter=${path.join(__dirname, 'vitest.mjs')}`];
  if (!args.some((arg) => arg.startsWith('--reporter'))) added.push('--reporter=default');
  process.argv.splice(args.includes('--') ? args.indexOf('--') + 2 : Infinity, 0, ...added);
}

if (require('worker_threads').isMainThread) {
  if (process.env.TILLDONE_REPORT) {
    if (/[\\/]vitest(\.mjs)?$/.test(process.argv[1] || '')) watchVitest();
    else watchNodeTest(), watchJestAndMocha();
  } else if (process.env.TILLDONE_FILE_REPORT && process.env.NODE_TEST_CONTEXT) {
    watchNodeTestFile();
  }
}
