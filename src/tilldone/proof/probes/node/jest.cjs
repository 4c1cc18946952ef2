// Reports what jest does. An argument would replace the user's reporters, so this wraps some
// functions that jest's own packages export.
'use strict';
const { take, wantedPattern } = require('./channel.cjs');

const wantsFewer = Boolean(wantedPattern());
let say = () => {};
let wanted; // in a narrowed run, until the outermost jest has read its settings

function wrapRunCLI(runCLI) {
  return async (argv, ...rest) => {
    const report = process.env.TILLDONE_REPORT;
    if (!report) return runCLI(argv, ...rest);
    wanted = wantedPattern();
    say = take('jest');
    const runsNoTests = argv.showConfig || argv.listTests || argv.clearCache;
    if (!runsNoTests) say('started');
    const result = await runCLI(argv, ...rest);
    say('ended');
    process.env.TILLDONE_REPORT = report;
    return result;
  };
}

// A pattern of the user's own is left alone: ours could choose a test that theirs would not.
function wrapReadConfigs(readConfigs) {
  return async (...args) => {
    const testNamePattern = wanted;
    wanted = undefined;
    const read = await readConfigs(...args);
    if (read.globalConfig.testNamePattern) return read;
    return { ...read, globalConfig: Object.freeze({ ...read.globalConfig, testNamePattern }) };
  };
}

function wrapAddResult(addResult) {
  return (all, result) => {
    const file = result.testFilePath;
    if (result.testExecError) say('broken', file, '', result.testExecError.message || '');
    for (const { status, ancestorTitles, title, failureMessages } of result.testResults) {
      const kind = ['passed', 'failed'].includes(status) ? status : 'skipped';
      const [message] = (failureMessages || []).join('\n').split(/\n +at /); // without the stack
      say(kind, file, [...ancestorTitles, title].join(' > '), message);
    }
    return addResult(all, result);
  };
}

// Jest's exports are read-only, so they are put behind an object that differs in one name.
function withWrapped(exported, name, wrap) {
  return Object.create(exported, { [name]: { enumerable: true, get: () => wrap(exported[name]) } });
}

function onImport(request, exported) {
  if (request === '@jest/core') return withWrapped(exported, 'runCLI', wrapRunCLI);
  if (request === 'jest-config' && wantsFewer) {
    return withWrapped(exported, 'readConfigs', wrapReadConfigs);
  }
  if (request === '@jest/test-result') return withWrapped(exported, 'addResult', wrapAddResult);
  return exported;
}

module.exports = { onImport };
