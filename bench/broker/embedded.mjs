// A Nest app that has the broker in it, and so runs it with V8's own settings: node embedded.mjs DATA_DIR
import 'reflect-metadata';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { BrokerService, MqBrokerModule } from 'nestmq';

class AppModule {}
Module({ imports: [MqBrokerModule.forRoot({ dataDir: process.argv[2], port: 0 })] })(AppModule);
const app = await NestFactory.createApplicationContext(AppModule, { logger: ['error', 'warn'] });
console.log(app.get(BrokerService).url);
