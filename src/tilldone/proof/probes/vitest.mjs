// The reporter that node.cjs gives to vitest.
import { realpathSync } from 'node:fs';
import { createRequire } from 'node:module';
import { pathToFileURL } from 'node:url';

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

// `--reporter` sets aside those of the settings file, so start them in the default one's place.
async function restoreReporters(vitest, own) {
  const wanted = [(vitest.vite || vitest.server).config.test.reporters || []].flat();
  if (!wanted.length) return;
  const builtIn = createRequire(realpathSync(process.argv[1])).resolve('vitest/reporters');
  const { ReportersMap } = await import(pathToFileURL(builtIn));
  const reporters = [];
  for (const entry of wanted) {
    const [name, options = {}] = [entry].flat();
    if (typeof name !== 'string') reporters.push(name);
    else {
      const id = name === 'html' ? '@vitest/ui/reporter' : name;
      reporters.push(new (ReportersMap[name] || (await vitest.import(id)).default)(options));
    }
  }
  await Promise.all(reporters.map((reporter) => reporter.onInit?.(vitest)));
  vitest.reporters = [own, ...reporters];
}

export default class Reporter {
  async onInit(vitest) {
    this.vitest = vitest;
    say('started');
    if (vitest.reporters[0] === this) await restoreReporters(vitest, this).catch(() => {});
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
