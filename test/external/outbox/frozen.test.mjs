// It has a file of its own, since it only waits, and can do so beside the other tests.
import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import { Logger } from '@nestjs/common';
import { TypeOrmStore } from '../../../dist/libs/mq-client/src/typeorm/typeorm-store.js';
import { TcpProxy } from '../cluster/tcp-proxy.mjs';
import { until } from './app.mjs';
import { DATABASES, stopServers } from './databases.mjs';
import { createScene } from './scene.mjs';

Logger.overrideLogger(false);
after(stopServers);

async function freezeInTurn(scene) {
  const { outbox, commit } = await scene.replica();
  const [taken, thawed] = [scene.gate(), scene.gate()];
  const store = new TypeOrmStore((await scene.connect()).dataSource);
  const frozen = store.takeTurn(async (turn) => {
    taken.open();
    await thawed.opened;
    await turn.apply([2], []);
  });
  await taken.opened;
  await commit('events', 'sent');
  await commit('missing', 'kept');
  await assert.rejects(outbox.flush({ timeoutMs: 100 }), /has not caught up/);
  await outbox.flush({ timeoutMs: 60_000 });
  thawed.open();
  await assert.rejects(frozen);
  assert.deepEqual([await scene.payloads(), (await outbox.backlog()).count], [['sent'], 1]);
}

async function loseAnswer(scene) {
  const writer = await scene.replica();
  await writer.stop();
  const proxy = await TcpProxy.start(() => Number(new URL(scene.options.url).port));
  const url = Object.assign(new URL(scene.options.url), { port: proxy.port }).href;
  const on = await scene.connect({ url });
  let commits = 0;
  on.dataSource.subscribers.push({
    afterTransactionCommit: () => {
      commits++;
    },
  });
  await scene.replica({ on });
  scene.onCleanup(() => proxy.close());
  // Once both tables are swept, only the relay is left to ask.
  await until(() => commits === 2);
  // The connection that carries the next poll stays open and silent, while all others work.
  await new Promise((resolve) => proxy.cut(() => (proxy.cut(() => false), resolve(), true)));
  await writer.commit('events', 'sent');
  await until(async () => (await scene.payloads()).length > 0, 40_000);
  assert.deepEqual(await scene.payloads(), ['sent']);
}

test('a relay that stands still', { concurrency: true }, async (t) => {
  const run = (name, database, body) => t.test(name, async (t) => body(await createScene(t, database)));
  const databases = DATABASES.filter(({ name }) => name.endsWith('0.3'));
  await Promise.all([
    ...databases.map((each) =>
      run(`${each.name}: it loses its turn, and changes nothing when it wakes`, each, freezeInTurn),
    ),
    run('it goes on without a query that is never answered', databases[0], loseAnswer),
  ]);
});
