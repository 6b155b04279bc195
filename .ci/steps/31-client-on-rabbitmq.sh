# The app that the package step runs on NestMQ, and the outbox, on RabbitMQ.
source .ci/common.sh

peer_port=26700
trap 'test/tools/rabbitmq-peer stop "$peer_port" || true; rm -rf "$work"' EXIT

npx tsc -p test/external/package
PEER_PLUGINS='' test/tools/rabbitmq-peer start "$peer_port"
timeout 60 node test/external/package/dist/any-broker.js "amqp://guest:guest@127.0.0.1:$peer_port" rabbitmq
timeout 60 node test/external/outbox/on-rabbitmq.mjs "amqp://guest:guest@127.0.0.1:$peer_port"
