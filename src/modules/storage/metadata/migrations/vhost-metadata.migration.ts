import type { MigrationInterface, QueryRunner } from 'typeorm';

const COLUMNS = {
  tags: `text NOT NULL DEFAULT '[]'`,
  defaultQueueType: `text NOT NULL DEFAULT 'classic'`,
  protectedFromDeletion: 'boolean NOT NULL DEFAULT false',
};

/** Each default is how a virtual host behaved before, so earlier nodes can ignore the columns. */
export class VhostMetadataMigration implements MigrationInterface {
  readonly name = 'VhostMetadata1798761601000';

  async up(runner: QueryRunner): Promise<void> {
    for (const [name, type] of Object.entries(COLUMNS))
      await runner.query(`ALTER TABLE vhosts ADD COLUMN "${name}" ${type}`);
  }

  async down(runner: QueryRunner): Promise<void> {
    for (const name of Object.keys(COLUMNS)) await runner.query(`ALTER TABLE vhosts DROP COLUMN "${name}"`);
  }
}
