// Reports what node:test does.
'use strict';
const { readFileSync, existsSync } = require('fs');
const path = require('path');
const { Readable } = require('stream');
const { fileURLToPath } = require('url');
const { take, wantedPattern } = require('./channel.cjs');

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

// Watches `node --test`, or a script that uses node:test by itself.
function watchRunner() {
  const narrowed = process.execArgv.some((arg) => /^--test-(name|skip|only)/.test(arg));
  const titles = []; // of the test that began last, and of the groups around it
  let say;

  function start() {
    say = take('node:test');
    say('started');
    if (narrowed) say('narrowed');
  }

  // The runner reports a file as a test of its own when the file reported none.
  function reportFile(file, error) {
    const text = readFileSync(file, 'utf8');
    if (error) {
      say('broken', file);
    } else if (!/node:test/.test(text)) {
      say('passed', file, 'as a script');
    } else if (!narrowed && /\b(test|it)\(/.test(text)) {
      say('started', file); // and never ended: it has tests, and left before they ran
    }
  }

  function reportResult({ name, nesting, file = '', details = {}, skip, todo }) {
    if (file.startsWith('file:')) file = fileURLToPath(file);
    const { error } = details;
    const title = [...titles.slice(0, nesting), name].join(' > ');
    if (nesting === 0 && path.resolve(name) === file && existsSync(file)) {
      reportFile(file, error);
    } else if (skip || todo) {
      say('skipped', file, title, messageOf(error));
    } else if (details.type !== 'suite') {
      say(error ? 'failed' : 'passed', file, title, messageOf(error));
    }
  }

  if (process.execArgv.includes('--test')) {
    process.env.TILLDONE_FILE_REPORT = process.env.TILLDONE_REPORT;
    // The runner hands these arguments on to the process of each file.
    const wanted = wantedPattern();
    if (wanted && !narrowed) process.execArgv.push(`--test-name-pattern=${wanted}`);
    start();
  }
  onTestEvent((type, data) => {
    if (!say) start();
    if (type === 'test:start') titles.splice(data.nesting, Infinity, data.name);
    if (type === 'test:plan' && data.nesting === 0) say('ended');
    if (type === 'test:pass' || type === 'test:fail') reportResult(data);
  });
}

function messageOf(error) {
  if (!error) return '';
  if (error.cause && error.cause.message) return error.cause.message;
  return error.message;
}

// Watches the process in which `node --test` runs one file. The runner takes a file that exits
// half way for one that has ended, so the file itself has to tell.
function watchFile() {
  const say = take('node:test', 'TILLDONE_FILE_REPORT');
  const file = process.argv[1];
  let ended = false;
  onTestEvent((type, { nesting }) => {
    if (type === 'test:plan' && nesting === 0) ended = true;
  });
  process.on('beforeExit', () => {
    ended = true;
  });
  process.on('exit', (code) => {
    if (ended || code) return;
    const exitsOnPurpose = /process\.exit\(/.test(readFileSync(file, 'utf8'));
    if (!exitsOnPurpose) say('started', file);
  });
}

module.exports = { watchRunner, watchFile };
