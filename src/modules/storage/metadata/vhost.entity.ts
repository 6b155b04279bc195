import type { VhostDefinition } from '../../broker/ports/topology-store.js';
import { Column, Entity, PrimaryColumn } from './entity-decorators.js';

@Entity('vhosts')
export class VhostEntity implements VhostDefinition {
  @PrimaryColumn('text') name!: string;
  @Column('text') description!: string;
  @Column('simple-json') tags!: string[];
  @Column('text') defaultQueueType!: string;
  @Column('boolean') protectedFromDeletion!: boolean;
  @Column('boolean') tracing!: boolean;
  @Column('integer', { nullable: true }) maxConnections!: number | null;
  @Column('integer', { nullable: true }) maxQueues!: number | null;
}
