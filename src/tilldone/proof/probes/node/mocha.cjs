// Reports what mocha does. It has room for one reporter, which is the user's, so this listens to
// its runner.
'use strict';
const { take, wantedPattern } = require('./channel.cjs');

let watching = false;
let say;
let wanted; // in a narrowed run, until the outermost mocha has begun

function start() {
  if (say) return;
  wanted = wantedPattern();
  say = take('mocha');
  say('started');
}

function report(kind, test, error) {
  const message = error ? error.message : '';
  if (test.type === 'hook') {
    say('broken', '', test.title, message);
  } else {
    say(kind, test.file || '', test.titlePath().join(' > '), message);
  }
}

function watch(Mocha) {
  const { loadFilesAsync, run } = Mocha.prototype;
  Mocha.prototype.loadFilesAsync = function watchedLoad(...args) {
    start();
    return loadFilesAsync.apply(this, args).catch((error) => {
      say('broken', '', '', error && error.message);
      throw error;
    });
  };
  Mocha.prototype.run = function watchedRun(...args) {
    start();
    if (this.options.grep) {
      say('narrowed');
    } else if (wanted && !this.options.invert) {
      this.grep(new RegExp(wanted));
    }
    wanted = undefined;
    const runner = run.apply(this, args);
    runner.on('pass', (test) => report('passed', test));
    runner.on('fail', (test, error) => report('failed', test, error));
    runner.on('pending', (test) => report('skipped', test));
    runner.prependListener('end', () => say('ended'));
    return runner;
  };
}

function onImport(request, exported) {
  if (watching || !/mocha(\.c?js)?$/.test(request)) return exported;
  if (exported && exported.prototype && exported.prototype.loadFilesAsync) {
    watching = true;
    watch(exported);
  }
  return exported;
}

module.exports = { onImport };
