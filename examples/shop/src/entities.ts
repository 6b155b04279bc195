import { Column, Entity, PrimaryColumn, PrimaryGeneratedColumn } from 'typeorm';

export type OrderState = 'placed' | 'paid' | 'expired';

@Entity('orders')
export class OrderRow {
  @PrimaryColumn('text')
  id!: string;

  @Column('text')
  email!: string;

  @Column('text')
  item!: string;

  @Column('int')
  quantity!: number;

  @Column('text')
  state!: OrderState;
}

@Entity('shipments')
export class Shipment {
  @PrimaryGeneratedColumn()
  id!: number;

  @Column('text')
  orderId!: string;
}
