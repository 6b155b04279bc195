apiVersion: v2
name: nestmq
description: The NestMQ message broker, alone or as a cluster on your PostgreSQL
type: application
version: 0.1.0
appVersion: 0.1.0
