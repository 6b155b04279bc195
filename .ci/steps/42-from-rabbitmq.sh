# `nestmq migrate` takes over from a real RabbitMQ, under traffic and with one kill.
source .ci/common.sh

peer_port=26800
trap 'test/tools/rabbitmq-peer stop "$peer_port" || true; rm -rf "$work"' EXIT

peer_url=$(PEER_PLUGINS=rabbitmq_management test/tools/rabbitmq-peer start "$peer_port" | tail -n 1)
node test/external/migration/take-over.mjs "$peer_url" "http://127.0.0.1:$((peer_port + 1))" 5000
