# Behaviour recorded from RabbitMQ, and the test suites of two client libraries.
source .ci/common.sh

apt_install golang-go golang-github-rabbitmq-amqp091-go-dev
start_broker
test/tools/parity "$url"
test/tools/client-suites amqplib "$url"
test/tools/client-suites amqp091-go "$url"
