// Every store is held to the same behaviour. One of them: node --test-name-pattern=mariadb stores.test.mjs
import { after, test } from 'node:test';
import { Logger } from '@nestjs/common';
import { DATABASES, stopServers } from './databases.mjs';
import { inboxContract } from './inbox-contract.mjs';
import { outboxContract } from './outbox-contract.mjs';
import { createScene } from './scene.mjs';
import { typeOrmContract } from './typeorm-contract.mjs';

Logger.overrideLogger(false);
after(stopServers);

for (const database of DATABASES) {
  const inScene = (name, body) =>
    void test(`${database.name}: ${name}`, { timeout: 90_000 }, async (t) =>
      body(await createScene(t, database), t),
    );
  outboxContract(inScene, database);
  inboxContract(inScene, database);
  if (database.typeorm) typeOrmContract(inScene, database);
}
