import type { MigrationInterface, QueryRunner } from 'typeorm';

export class TopicPermissionsMigration implements MigrationInterface {
  readonly name = 'TopicPermissions1798761600000';

  async up(runner: QueryRunner): Promise<void> {
    await runner.query(`CREATE TABLE topic_permissions (
      username text NOT NULL, vhost text NOT NULL, exchange text NOT NULL, write text NOT NULL, read text NOT NULL,
      PRIMARY KEY (username, vhost, exchange)
    )`);
  }

  async down(runner: QueryRunner): Promise<void> {
    await runner.dropTable('topic_permissions');
  }
}
