# The HTTP API answers as a real RabbitMQ's does, and `nestmq migrate` takes over from it, under traffic and with one kill.
source .ci/common.sh

peer_port=26800
peer_api=http://127.0.0.1:$((peer_port + 1))
trap 'stop_broker || true; test/tools/rabbitmq-peer stop "$peer_port" || true; rm -rf "$work"' EXIT

management_port=$(free_port)
start_broker --management-port "$management_port"
peer_url=$(PEER_PLUGINS=rabbitmq_management PEER_CONF='collect_statistics_interval = 500' \
  test/tools/rabbitmq-peer start "$peer_port" | tail -n 1)
node test/external/management-api/compare.mjs "http://127.0.0.1:$management_port" "$url" "$peer_api" "$peer_url"
stop_broker
node test/external/migration/take-over.mjs "$peer_url" "$peer_api" 5000
