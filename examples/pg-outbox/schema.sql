CREATE TABLE mq_outbox (
  id bigserial PRIMARY KEY,
  order_key varchar(32),
  due_at bigint NOT NULL DEFAULT 0,
  attempts int NOT NULL DEFAULT 0,
  error text,
  created_at bigint NOT NULL,
  envelope text NOT NULL,
  body bytea NOT NULL
);
CREATE INDEX ON mq_outbox (due_at, id);
CREATE INDEX ON mq_outbox (order_key, due_at, id);

CREATE TABLE mq_inbox (
  queue text,
  message_id text,
  expires_at bigint NOT NULL,
  PRIMARY KEY (queue, message_id)
);
CREATE INDEX ON mq_inbox (expires_at);
