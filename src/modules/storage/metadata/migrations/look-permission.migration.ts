import type { MigrationInterface, QueryRunner } from 'typeorm';

/** Adds the fourth pattern of a permission. Its default allows nothing, and earlier nodes can ignore it. */
export class LookPermissionMigration implements MigrationInterface {
  readonly name = 'LookPermission1798675200000';

  async up(runner: QueryRunner): Promise<void> {
    await runner.query(`ALTER TABLE permissions ADD COLUMN look text NOT NULL DEFAULT ''`);
  }

  async down(runner: QueryRunner): Promise<void> {
    await runner.query('ALTER TABLE permissions DROP COLUMN look');
  }
}
