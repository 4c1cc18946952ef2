// The file that events are reported to. proof/report.py describes them.
'use strict';
const { appendFileSync, existsSync, readFileSync } = require('fs');

// Returns a function that reports one event of `runner`. The file's path is taken out of the
// environment, so that runners which tests start, and the code under test, report nothing.
function take(runner, variable = 'TILLDONE_REPORT') {
  const report = process.env[variable];
  delete process.env[variable];
  return (kind, file = '', name = '', detail = '') => {
    const event = [runner, kind, file, name, String(detail).slice(0, 2000)];
    if (report) appendFileSync(report, JSON.stringify(event) + '\n');
  };
}

// In a narrowed run, returns the source of a regular expression for the names of the tests to
// execute. It must be called before `take`.
function wantedPattern() {
  const report = process.env.TILLDONE_REPORT;
  if (!report || !existsSync(`${report}.only`)) return undefined;
  const words = JSON.parse(readFileSync(`${report}.only`, 'utf8'));
  return words.map((word) => word.replace(/[\\^$.*+?()[\]{}|/]/g, '\\$&')).join('|');
}

// Leaves a sign that a probe was in one of verify's processes.
function markLoaded() {
  try {
    appendFileSync(`${process.env.TILLDONE_REPORT}.loaded`, '');
  } catch (error) {
    // This process may not write there, or has outlived verify. Neither is a reason to stop it.
  }
}

module.exports = { take, wantedPattern, markLoaded };
