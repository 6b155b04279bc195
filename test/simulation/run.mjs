// Runs the simulation outside Jest, which is several times faster, and on every core.
//   node test/simulation/run.mjs seeds 1 700    every seed from the first to the last
//   node test/simulation/run.mjs teeth 1 700    removes each sync in turn, which one of the seeds must notice
// SIMULATION_JOBS sets another number of cores.
import { on } from 'node:events';
import {
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { availableParallelism, tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { Worker } from 'node:worker_threads';
import ts from 'typescript';

const root = fileURLToPath(new URL('../..', import.meta.url));
const STORE = 'src/modules/storage/messages';
const SYNC = /(?:await |\(\w*\) => )[\w.]*\b(sync|syncDirectory|syncNames|syncJournal|synced)\((?!writer)/;
const [mode, first = '1', last = first, only = ''] = process.argv.slice(2);
const seedCount = Number(last) - Number(first) + 1;
const jobs = Math.min(Number(process.env.SIMULATION_JOBS ?? availableParallelism()), seedCount);
if ((mode !== 'seeds' && mode !== 'teeth') || !(jobs >= 1))
  throw new Error('usage: run.mjs seeds|teeth FIRST [LAST [FILE]]');

const build = mkdtempSync(join(tmpdir(), 'nestmq-simulation-'));
process.on('exit', () => rmSync(build, { recursive: true }));
symlinkSync(join(root, 'node_modules'), join(build, 'node_modules'), 'junction');
writeFileSync(join(build, 'package.json'), '{"type":"module"}');
writeFileSync(
  join(build, 'worker.js'),
  `import { parentPort, workerData } from 'node:worker_threads';
  import { simulate } from './test/simulation/simulation.js';
  for (let seed = workerData; seed <= ${Number(last)}; seed += ${jobs}) parentPort.postMessage(await simulate(seed));`,
);

function compile(path, source = readFileSync(join(root, path), 'utf8')) {
  const compilerOptions = {
    target: 'ES2023',
    module: 'ESNext',
    useDefineForClassFields: false,
    experimentalDecorators: true,
  };
  mkdirSync(dirname(join(build, path)), { recursive: true });
  const { outputText } = ts.transpileModule(source, { compilerOptions });
  writeFileSync(join(build, path.replace(/ts$/, 'js')), outputText);
  return outputText;
}

/** Rejects with the first failure. `report` hears the number of seeds that have passed, and their totals. */
async function run(report = () => undefined) {
  // Nearly all that a seed allocates dies young, so a large nursery saves most collections.
  const resourceLimits = { maxYoungGenerationSizeMb: 192 };
  const workers = Array.from(
    { length: jobs },
    (_, index) => new Worker(join(build, 'worker.js'), { workerData: Number(first) + index, resourceLimits }),
  );
  const totals = {};
  let passed = 0;
  const listen = async (worker) => {
    for await (const [tally] of on(worker, 'message', { close: ['exit'] })) {
      for (const [name, count] of Object.entries(tally)) totals[name] = (totals[name] ?? 0) + count;
      report(++passed, totals);
    }
  };
  await Promise.all(workers.map(listen)).finally(() => Promise.all(workers.map((each) => each.terminate())));
  if (passed < seedCount) throw new Error(`Only ${passed} of ${seedCount} seeds came to an end.`);
}

async function removeEachSync() {
  const sources = readdirSync(join(root, STORE), { recursive: true, encoding: 'utf8' }).filter(
    (name) => /(?<!\.spec)\.ts$/.test(name) && !/^disk[\\/]/.test(name),
  );
  for (const name of sources) {
    const path = join(STORE, name);
    const lines = readFileSync(join(root, path), 'utf8').split('\n');
    for (const [index, line] of lines.entries()) {
      const place = `${name}:${index + 1}`;
      if (!SYNC.test(line) || !new RegExp(only).test(place)) continue;
      const withoutSync = line.replace(SYNC, (call) => call.replace(/[\w.]+\($/, '(() => true)('));
      compile(path, lines.with(index, withoutSync).join('\n'));
      const verdict = await run().catch((error) => /Seed \d+ fails.{0,110}/.exec(error.message)?.[0]);
      console.log(`${place} ${SYNC.exec(line)[1]}: ${verdict ?? 'NOT NOTICED'}`);
      if (!verdict) process.exitCode = 1;
      compile(path);
    }
  }
}

const needed = new Set(['test/simulation/simulation.ts']);
for (const path of needed) {
  for (const { fileName } of ts.preProcessFile(compile(path)).importedFiles)
    if (fileName.startsWith('.')) needed.add(join(dirname(path), fileName.replace(/js$/, 'ts')));
}

if (mode === 'teeth') await removeEachSync();
else {
  await run((passed, totals) => {
    if (passed % 50 === 0 || passed === seedCount)
      console.log(`${passed} seeds passed`, JSON.stringify(totals));
  });
}
