import type { ParameterDefinition } from '../../broker/ports/topology-store.js';
import { Column, Entity, PrimaryColumn } from './entity-decorators.js';

@Entity('parameters')
export class ParameterEntity implements ParameterDefinition {
  @PrimaryColumn('text') vhost!: string;
  @PrimaryColumn('text') component!: string;
  @PrimaryColumn('text') name!: string;
  @Column('simple-json') value!: unknown;
}
