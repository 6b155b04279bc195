// It has a file of its own, since it only waits, and can do so beside the other tests.
import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import { Logger } from '@nestjs/common';
import { TypeOrmStore } from '../../../dist/libs/mq-client/src/typeorm/typeorm-store.js';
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

test(
  'a relay that freezes in its turn loses it, and changes nothing when it wakes',
  { concurrency: true },
  async (t) => {
    const databases = DATABASES.filter(({ name }) => name.endsWith('0.3'));
    await Promise.all(
      databases.map((each) => t.test(each.name, async (t) => freezeInTurn(await createScene(t, each)))),
    );
  },
);
