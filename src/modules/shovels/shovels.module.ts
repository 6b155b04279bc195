import { Module } from '@nestjs/common';
import { BrokerModule } from '../broker/broker.module.js';
import { Shovels } from './shovels.js';

/** Runs the shovels that the virtual hosts' parameters define. The HTTP API reaches them by a `Question`. */
@Module({ imports: [BrokerModule], providers: [Shovels], exports: [Shovels] })
export class ShovelsModule {}
