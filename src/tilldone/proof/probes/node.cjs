// Preloaded into every Node process of a verify command. It reports what the test runners do, with
// one module for each of them in the folder beside this file.
'use strict';

function watch() {
  const { TILLDONE_REPORT, TILLDONE_FILE_REPORT, NODE_TEST_CONTEXT } = process.env;
  if (TILLDONE_REPORT) {
    require('./node/channel.cjs').markLoaded();
    if (/[\\/]vitest(\.mjs)?$/.test(process.argv[1] || '')) {
      require('./node/vitest.cjs').watch();
    } else {
      require('./node/node-test.cjs').watchRunner();
      watchImports([require('./node/jest.cjs').onImport, require('./node/mocha.cjs').onImport]);
    }
  } else if (TILLDONE_FILE_REPORT && NODE_TEST_CONTEXT) {
    require('./node/node-test.cjs').watchFile();
  }
}

// Each hook is given the name and the exports of every required module, and returns the exports.
function watchImports(hooks) {
  const Module = require('module');
  const load = Module._load;
  Module._load = function _load(request) {
    let exported = load.apply(this, arguments);
    for (const hook of hooks) exported = hook(request, exported);
    return exported;
  };
}

if (require('worker_threads').isMainThread) watch();
