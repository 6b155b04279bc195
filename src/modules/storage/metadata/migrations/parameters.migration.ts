import { type MigrationInterface, type QueryRunner, Table } from 'typeorm';

/** Adds the table of runtime parameters. */
export class ParametersMigration implements MigrationInterface {
  readonly name = 'Parameters1798588800000';

  up(runner: QueryRunner): Promise<void> {
    const keys = ['vhost', 'component', 'name'].map((name) => ({ name, type: 'text', isPrimary: true }));
    return runner.createTable(
      new Table({ name: 'parameters', columns: [...keys, { name: 'value', type: 'text' }] }),
    );
  }

  down(runner: QueryRunner): Promise<void> {
    return runner.dropTable('parameters');
  }
}
