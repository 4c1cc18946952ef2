// The reporter that node.cjs gives to vitest.
const say = globalThis[Symbol.for('tilldone')];

function report(task, file, titles) {
  const { state, errors = [] } = task.result || {};
  const message = errors.map((error) => error.message).join('\n');
  if (!task.tasks) {
    say({ pass: 'passed', fail: 'failed' }[state] || 'skipped', file, titles.join(' > '), message);
    return;
  }
  if (errors.length) say('broken', file, '', message);
  for (const inner of task.tasks) report(inner, file, [...titles, inner.name]);
}

export default class Reporter {
  onInit(vitest) {
    this.vitest = vitest;
    say('started');
  }

  onTestRunEnd() {
    if (this.ended) return;
    this.ended = true;
    for (const file of this.vitest.state.getFiles()) report(file, file.filepath, []);
    say('ended');
  }

  // The name of the same event before version 3.
  onFinished() {
    this.onTestRunEnd();
  }
}
