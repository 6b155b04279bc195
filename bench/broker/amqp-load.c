/*
 * amqp-load: a load generator for any AMQP 0-9-1 broker that checks what it measures. Linux, libc only.
 *
 * One thread drives a producer connection and the consumer connections. Each body holds a sequence
 * number, its send time and a filler that depends on the sequence number. Loss, duplication, reordering,
 * misrouting, corruption, a nack, or a message left in a queue ends the run with status 1 and no result.
 *
 * The result is one JSON line. Timed scenarios leave a warm-up out of every figure but peak RSS.
 *   msgs_per_s              deliveries per second (fanout makes ten per publish)
 *   published_per_s         publishes per second
 *   drained_per_s           backlog only, where msgs_per_s spans both phases
 *   first_delivery_ms       with --resume: the wait for the first message, which no other figure includes;
 *                           first_delivery_cpu_ms is all the CPU time that the broker had used by then
 *   declared_per_s          queues declared per second, each with its bindings
 *   p50_us, p99_us          publish to delivery, less --delay; outside latency and confirm-each this is
 *                           mostly the wait behind the other messages in flight
 *   confirm_p50_us, _p99_us publish to confirm
 *   broker_cpu_us_per_msg   with --pid: user and system time of all its threads, per delivery
 *   broker_cpu_pct          with --pid: the same, as a share of one core
 *   broker_peak_rss_mb      with --pid: the highest resident size sampled during this run, in MiB
 *   load_cpu_pct            this program's share of one core; near 100, the result is only a lower bound
 *
 * Publishes and acks that are ready together share one write, which most client libraries do not manage;
 * --frame-writes imitates the worst of those.
 */
#define _GNU_SOURCE
#include <endian.h>
#include <errno.h>
#include <inttypes.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

/* ---- Scenarios and settings ---- */

#define KIB 1024
#define MIB (1024 * KIB)
#define SECOND INT64_C(1000000000)

#define TURN (SECOND / 2)
#define STALL_LIMIT (15 * SECOND)  /* without a delivery or confirm while one is owed */
#define REPLY_LIMIT (60 * SECOND)  /* for the answer to a synchronous method */
#define SAMPLE_PERIOD (SECOND / 50)
#define WRITE_BATCH (64 * KIB)
#define MAX_FRAME (128 * KIB)
#define MAX_BODY MIB
#define MAX_QUEUES 10000
#define MAX_HELD 1000000
#define MAX_UNCONFIRMED 1000
#define PREFETCH 1000

typedef enum { ROUND_ROBIN, FANOUT, TOPIC } Routing;

typedef struct {
  const char *name, *summary;
  uint32_t body_size;
  Routing routing;
  uint32_t queues;
  uint32_t max_undelivered; /* publishes that may be on their way to the consumer */
  uint32_t max_unconfirmed; /* non-zero means persistent messages, confirms and manual acks */
  uint32_t rate;            /* publishes per second; zero is unpaced */
  bool backlog;
} Scenario;

static const Scenario SCENARIOS[] = {
    {"transient", "16 B, auto-ack, 5,000 in flight",
     .body_size = 16, .queues = 1, .max_undelivered = 5000},
    {"durable", "1 KiB persistent, 1,000 unconfirmed, each message acked, prefetch 1,000",
     .body_size = KIB, .queues = 1, .max_undelivered = 5000, .max_unconfirmed = MAX_UNCONFIRMED},
    {"confirm-each", "as durable, with 1 unconfirmed",
     .body_size = KIB, .queues = 1, .max_undelivered = 5000, .max_unconfirmed = 1},
    {"fanout", "1 KiB to 10 queues, auto-ack, 500 publishes in flight",
     .body_size = KIB, .routing = FANOUT, .queues = 10, .max_undelivered = 500},
    {"topic", "16 B, 10,000 wildcard bindings over 10 queues, 10 million keys, auto-ack",
     .body_size = 16, .routing = TOPIC, .queues = 10, .max_undelivered = 5000},
    {"large", "1 MiB, auto-ack, 16 in flight",
     .body_size = MIB, .queues = 1, .max_undelivered = 16},
    {"latency", "16 B, auto-ack, paced at 5,000 per second",
     .body_size = 16, .queues = 1, .max_undelivered = 100000, .rate = 5000},
    {"backlog", "as durable, but publishes everything with no consumer, then drains",
     .body_size = KIB, .queues = 1, .max_undelivered = UINT32_MAX, .max_unconfirmed = MAX_UNCONFIRMED,
     .backlog = true},
};
#define SCENARIO_COUNT (sizeof SCENARIOS / sizeof *SCENARIOS)

static Scenario scenario;
static struct { const char *user, *password, *host, *port, *vhost; } url;
static struct {
  long seconds, messages, pid, bindings, connections, hold, delay_ms, keys, dedup, jobs, frame_writes, keep, turns;
  long fair_keys, run, warm_up;
  const char *queue_type, *resume;
} options = {.run = 1, .warm_up = 2, .messages = 500000, .bindings = 10000, .connections = 1};

static bool reliable(void) { return scenario.max_unconfirmed > 0; }
static bool is_stream(void) { return options.queue_type && !strcmp(options.queue_type, "stream"); }
static bool acks(void) { return reliable() || options.hold; }
static uint32_t copies(void) { return scenario.routing == FANOUT ? scenario.queues : 1; }

/* ---- Failure and time ---- */

static volatile sig_atomic_t interrupted;
static bool topology_exists;
static uint64_t delete_topology(void);

__attribute__((format(printf, 1, 2))) static _Noreturn void fail(const char *format, ...) {
  va_list args;
  va_start(args, format);
  fputs("amqp-load: ", stderr);
  vfprintf(stderr, format, args);
  fputc('\n', stderr);
  va_end(args);
  interrupted = false;
  if (topology_exists) delete_topology();
  exit(1);
}

static int64_t read_clock(clockid_t clock) {
  struct timespec t;
  if (clock_gettime(clock, &t)) fail("cannot read a clock (has the broker exited?): %s", strerror(errno));
  return t.tv_sec * SECOND + t.tv_nsec;
}

static int64_t now(void) { return read_clock(CLOCK_MONOTONIC); }

/* ---- Histogram of nanoseconds: 128 buckets per power of two, so within 1% ---- */

typedef struct { uint64_t total, buckets[64 * 128]; } Histogram;

static void record(Histogram *h, uint64_t value) {
  int shift = value < 256 ? 0 : 56 - __builtin_clzll(value);
  h->buckets[shift * 128 + (value >> shift)]++;
  h->total++;
}

static double percentile_us(const Histogram *h, double fraction) {
  uint64_t index = 0, seen = h->buckets[0];
  while (seen < fraction * h->total) seen += h->buckets[++index];
  int shift = index < 256 ? 0 : index / 128 - 1;
  return ((index - shift * 128) << shift) / 1e3;
}

/* ---- Wire format ---- */

#define METHOD(class, id) ((class) << 16 | (id))
enum {
  CONNECTION_START = METHOD(10, 10), CONNECTION_START_OK = METHOD(10, 11),
  CONNECTION_TUNE = METHOD(10, 30),  CONNECTION_TUNE_OK = METHOD(10, 31),
  CONNECTION_OPEN = METHOD(10, 40),  CONNECTION_OPEN_OK = METHOD(10, 41),
  CONNECTION_CLOSE = METHOD(10, 50), CONNECTION_CLOSE_OK = METHOD(10, 51),
  CHANNEL_OPEN = METHOD(20, 10),     CHANNEL_OPEN_OK = METHOD(20, 11),
  CHANNEL_FLOW = METHOD(20, 20),     CHANNEL_FLOW_OK = METHOD(20, 21),
  CHANNEL_CLOSE = METHOD(20, 40),    CHANNEL_CLOSE_OK = METHOD(20, 41),
  EXCHANGE_DECLARE = METHOD(40, 10), EXCHANGE_DECLARE_OK = METHOD(40, 11),
  EXCHANGE_DELETE = METHOD(40, 20),  EXCHANGE_DELETE_OK = METHOD(40, 21),
  QUEUE_DECLARE = METHOD(50, 10),    QUEUE_DECLARE_OK = METHOD(50, 11),
  QUEUE_BIND = METHOD(50, 20),       QUEUE_BIND_OK = METHOD(50, 21),
  QUEUE_DELETE = METHOD(50, 40),     QUEUE_DELETE_OK = METHOD(50, 41),
  BASIC_QOS = METHOD(60, 10),        BASIC_QOS_OK = METHOD(60, 11),
  BASIC_CONSUME = METHOD(60, 20),    BASIC_CONSUME_OK = METHOD(60, 21),
  BASIC_CANCEL = METHOD(60, 30),     BASIC_CANCEL_OK = METHOD(60, 31),
  BASIC_PUBLISH = METHOD(60, 40),    BASIC_DELIVER = METHOD(60, 60),
  BASIC_ACK = METHOD(60, 80),        BASIC_NACK = METHOD(60, 120),
  CONFIRM_SELECT = METHOD(85, 10),   CONFIRM_SELECT_OK = METHOD(85, 11),
};
enum { FRAME_METHOD = 1, FRAME_HEADER = 2, FRAME_BODY = 3, FRAME_HEARTBEAT = 8, FRAME_END = 0xCE };
enum { FRAME_PREFIX = 7, FRAME_OVERHEAD = 8, MIN_FRAME = 4096, CHANNEL = 1 };
enum { CLASS_CONNECTION = 10, CLASS_BASIC = 60, HAS_HEADERS = 0x2000, HAS_DELIVERY_MODE = 0x1000 };
enum { DECLARE_DURABLE = 2, CONSUME_NO_ACK = 2 };

typedef struct { const uint8_t *at, *end; } Reader;
typedef struct { uint64_t sequence; int64_t sent_at; } Stamp; /* the first 16 bytes of a body */

typedef struct {
  enum { EXPECT_METHOD, EXPECT_HEADER, EXPECT_BODY } state;
  uint32_t queue, offset;
  uint64_t tag;
  Stamp stamp;
} Incoming;

typedef struct {
  int fd; /* -1 when closed */
  uint32_t frame_max;
  uint32_t awaited;  /* the method a synchronous call waits for, or zero */
  uint8_t reply[512]; /* the start of its arguments */
  bool paused;        /* by channel.flow */
  Incoming incoming;
  size_t in_size, out_size, out_sent, frame_start;
  uint8_t in[4 * MAX_FRAME], out[2 * MAX_BODY];
} Connection;

static Connection producer, *consumers; /* queue N is consumed on connection N % connections */
static int consumer_poll;                /* an epoll set, with more than one of them */

static const uint8_t *take(Reader *r, size_t size) {
  if (size > (size_t)(r->end - r->at)) fail("the broker sent a truncated frame");
  r->at += size;
  return r->at - size;
}

static uint8_t get8(Reader *r) { return *take(r, 1); }
static uint16_t get16(Reader *r) { uint16_t v; memcpy(&v, take(r, 2), 2); return be16toh(v); }
static uint32_t get32(Reader *r) { uint32_t v; memcpy(&v, take(r, 4), 4); return be32toh(v); }
static uint64_t get64(Reader *r) { uint64_t v; memcpy(&v, take(r, 8), 8); return be64toh(v); }

static inline void put(Connection *c, const void *bytes, size_t size) {
  if (size > sizeof c->out - c->out_size) fail("the broker has stopped reading");
  memcpy(c->out + c->out_size, bytes, size);
  c->out_size += size;
}

static inline void put8(Connection *c, uint8_t v) { put(c, &v, 1); }
static inline void put16(Connection *c, uint16_t v) { v = htobe16(v); put(c, &v, 2); }
static inline void put32(Connection *c, uint32_t v) { v = htobe32(v); put(c, &v, 4); }
static inline void put64(Connection *c, uint64_t v) { v = htobe64(v); put(c, &v, 8); }
static void put_short_string(Connection *c, const char *s) { put8(c, strlen(s)); put(c, s, strlen(s)); }

/* A field table with one string entry, or an empty one when value is NULL. */
static void put_table(Connection *c, const char *key, const char *value) {
  put32(c, value ? 1 + strlen(key) + 5 + strlen(value) : 0);
  if (!value) return;
  put_short_string(c, key);
  put8(c, 'S');
  put32(c, strlen(value));
  put(c, value, strlen(value));
}

static inline void begin_frame(Connection *c, uint8_t type, uint16_t channel) {
  c->frame_start = c->out_size;
  put8(c, type);
  put16(c, channel);
  put32(c, 0);
}

static inline void begin_method(Connection *c, uint32_t method) {
  begin_frame(c, FRAME_METHOD, method >> 16 == CLASS_CONNECTION ? 0 : CHANNEL);
  put32(c, method);
}

static void flush(Connection *c);

static inline void end_frame(Connection *c) {
  uint32_t size = htobe32(c->out_size - c->frame_start - FRAME_PREFIX);
  memcpy(c->out + c->frame_start + 3, &size, 4);
  put8(c, FRAME_END);
  if (options.frame_writes) flush(c);
}

/* ---- Messages: what is sent, and checking what comes back ---- */

#define FILLER_SHIFTS 4093
static uint8_t filler[MAX_BODY + FILLER_SHIFTS];
static char exchange_name[48], queue_names[MAX_QUEUES][64];

static uint64_t published, delivered, confirmed;
static uint64_t next_sequence[MAX_QUEUES];
static int64_t received_at; /* when the bytes being parsed were read */
static Histogram delivery_latency, confirm_latency;

/* Send times by sequence number, zero once confirmed. Confirms may come out of order. */
static int64_t unconfirmed[MAX_UNCONFIRMED];
static uint64_t oldest_unconfirmed;

/* With --hold: the delivery tags that are not acked yet. */
static uint64_t held[MAX_HELD];
static long held_count;

static uint64_t scramble(uint64_t x) {
  x = (x + 1) * UINT64_C(0x9E3779B97F4A7C15);
  x = (x ^ x >> 31) * UINT64_C(0xBF58476D1CE4E5B9);
  return x ^ x >> 29;
}

static const uint8_t *filler_for(uint64_t sequence) { return filler + sequence % FILLER_SHIFTS; }
static size_t smaller(size_t a, size_t b) { return a < b ? a : b; }

/* Binding N leads to queue N % queues, and is the only one to match "siteA.devB.mN.anything". */
static void topic_pattern(char *out, uint32_t binding) {
  uint32_t site = binding % 100, device = binding / 100;
  switch (scramble(binding) % 4) {
    case 0: sprintf(out, "site%u.dev%u.*.*", site, device); break;
    case 1: sprintf(out, "site%u.dev%u.#", site, device); break;
    case 2: sprintf(out, "site%u.*.m%u.*", site, binding); break;
    default: sprintf(out, "#.m%u.*", binding);
  }
}

/* Appends a word and a number, several times faster than sprintf. */
static char *append_numbered(char *out, const char *word, uint32_t number) {
  char digits[10];
  int count = 0;
  do digits[count++] = '0' + number % 10; while (number /= 10);
  out = stpcpy(out, word);
  while (count) *out++ = digits[--count];
  *out = '\0';
  return out;
}

/* Except in a fanout, message N must arrive at queue N % queues. */
static const char *routing_key(uint64_t sequence) {
  static char key[64];
  uint32_t queue = sequence % scenario.queues;
  if (scenario.routing == ROUND_ROBIN) return queue_names[queue];
  if (scenario.routing == FANOUT) return "";
  uint64_t random = scramble(sequence);
  uint32_t binding = (uint32_t)random % (options.bindings / scenario.queues) * scenario.queues + queue;
  char *end = append_numbered(key, "site", binding % 100);
  end = append_numbered(end, ".dev", binding / 100);
  end = append_numbered(end, ".m", binding);
  append_numbered(end, ".", (random >> 32) % 1000);
  return key;
}

static void put_number_header(Connection *c, const char *name, uint64_t value) {
  put_short_string(c, name);
  put8(c, 'l');
  put64(c, value);
}

/* The id has the length of a UUID, which is what the library gives a job. */
static void put_job_header(Connection *c, uint64_t sequence) {
  char id[37] = "00000000-0000-4000-8000-000000000000";
  for (char *digit = id + 35; sequence > 0 && *digit != '-'; digit--, sequence >>= 4)
    *digit = "0123456789abcdef"[sequence & 15];
  put_short_string(c, "x-nestmq-job-id");
  put8(c, 'S');
  put32(c, 36);
  for (int at = 0; at < 36; at++) put8(c, id[at]);
}

static uint64_t fair_key_of(uint64_t sequence) { return sequence / options.run % options.fair_keys; }

/* Fair keys overtake one another, so this gives the message that is next within the key of `got`. */
static uint64_t next_of_fair_key(uint64_t got) {
  static uint64_t *counts;
  if (!counts && !(counts = calloc(options.fair_keys, sizeof *counts))) fail("out of memory");
  uint64_t key = fair_key_of(got), count = counts[key]++;
  bool all_keys_wait = scenario.backlog && options.messages % (options.fair_keys * options.run) == 0;
  if (all_keys_wait && count != delivered / options.fair_keys) fail("key %" PRIu64 " was served out of turn", key);
  return (count / options.run * options.fair_keys + key) * options.run + count % options.run;
}

static void put_headers(Connection *c, uint64_t sequence) {
  size_t start = c->out_size;
  put32(c, 0);
  if (options.delay_ms) put_number_header(c, "x-deliver-after", options.delay_ms);
  if (options.keys) put_number_header(c, "x-order-key", sequence % options.keys);
  if (options.fair_keys) put_number_header(c, "x-fair-key", fair_key_of(sequence));
  if (options.dedup) put_number_header(c, "x-dedup-id", sequence);
  if (options.jobs) put_job_header(c, sequence);
  memcpy(c->out + start, &(uint32_t){htobe32(c->out_size - start - 4)}, 4);
}

static void publish(int64_t time) {
  Connection *c = &producer;
  Stamp stamp = {published++, time};
  if (reliable()) unconfirmed[stamp.sequence % MAX_UNCONFIRMED] = time;

  begin_method(c, BASIC_PUBLISH);
  put16(c, 0);
  put_short_string(c, scenario.routing == ROUND_ROBIN ? "" : exchange_name);
  put_short_string(c, routing_key(stamp.sequence));
  put8(c, 0);
  end_frame(c);

  begin_frame(c, FRAME_HEADER, CHANNEL);
  put16(c, CLASS_BASIC);
  put16(c, 0);
  put64(c, scenario.body_size);
  bool has_headers = options.delay_ms || options.keys || options.fair_keys || options.dedup || options.jobs;
  put16(c, HAS_DELIVERY_MODE | (has_headers ? HAS_HEADERS : 0));
  if (has_headers) put_headers(c, stamp.sequence);
  put8(c, reliable() ? 2 : 1);
  end_frame(c);

  for (size_t offset = 0, size; offset < scenario.body_size; offset += size) {
    size = smaller(scenario.body_size - offset, c->frame_max - FRAME_OVERHEAD);
    size_t stamped = offset ? 0 : sizeof stamp;
    begin_frame(c, FRAME_BODY, CHANNEL);
    if (stamped) put(c, &stamp, sizeof stamp);
    put(c, filler_for(stamp.sequence) + offset + stamped, size - stamped);
    end_frame(c);
  }
}

static void on_confirm(Reader *r) {
  uint64_t tag = get64(r);
  bool multiple = get8(r) & 1;
  if (multiple && tag == 0) tag = published;
  if (!reliable() || tag == 0 || tag > published) fail("confirm for unknown tag %" PRIu64, tag);
  if (!multiple && (tag <= oldest_unconfirmed || !unconfirmed[(tag - 1) % MAX_UNCONFIRMED]))
    fail("tag %" PRIu64 " was confirmed twice", tag);

  for (uint64_t sequence = multiple ? oldest_unconfirmed : tag - 1; sequence < tag; sequence++) {
    int64_t *sent_at = &unconfirmed[sequence % MAX_UNCONFIRMED];
    if (!*sent_at) continue;
    record(&confirm_latency, received_at - *sent_at);
    *sent_at = 0;
    confirmed++;
  }
  while (oldest_unconfirmed < published && !unconfirmed[oldest_unconfirmed % MAX_UNCONFIRMED])
    oldest_unconfirmed++;
}

/* A consumer's tag is the index of its queue, in decimal. */
static void on_deliver(Connection *c, Reader *r) {
  c->incoming.queue = 0;
  for (int length = get8(r); length > 0; length--) c->incoming.queue = c->incoming.queue * 10 + get8(r) - '0';
  if (c->incoming.queue >= scenario.queues) fail("delivery for an unknown consumer");
  c->incoming.tag = get64(r);
  c->incoming.offset = 0;
  c->incoming.state = EXPECT_HEADER;
}

static void on_content_header(Connection *c, Reader *r) {
  take(r, 4);
  uint64_t size = get64(r);
  if (size != scenario.body_size) fail("a body of %" PRIu64 " bytes, not %u", size, scenario.body_size);
  c->incoming.state = EXPECT_BODY;
}

static void ack(Connection *c, uint64_t tag, bool multiple) {
  begin_method(c, BASIC_ACK);
  put64(c, tag);
  put8(c, multiple);
  end_frame(c);
}

static void on_message(Connection *c) {
  uint64_t got = c->incoming.stamp.sequence, expected = next_sequence[c->incoming.queue];
  if (got >= published || c->incoming.stamp.sent_at > received_at) fail("a message that was never published");
  if (options.fair_keys) expected = next_of_fair_key(got);
  if (got != expected)
    fail("queue %u delivered message %" PRIu64 " instead of %" PRIu64 ": %s", c->incoming.queue, got, expected,
         got < expected ? "duplicated or misrouted" : "lost, reordered or misrouted");
  next_sequence[c->incoming.queue] += scenario.routing == FANOUT ? 1 : scenario.queues;
  delivered++;
  int64_t late = received_at - c->incoming.stamp.sent_at - options.delay_ms * (SECOND / 1000);
  if (late < 0) fail("message %" PRIu64 " came before its time", got);
  record(&delivery_latency, late);
  c->incoming.state = EXPECT_METHOD;

  if (!acks()) return;
  if (!options.hold) return ack(c, c->incoming.tag, false);
  long slot = held_count < options.hold ? held_count++ : (long)(scramble(got) % options.hold);
  if (held[slot]) ack(c, held[slot], false);
  held[slot] = c->incoming.tag;
}

static void on_content_body(Connection *c, Reader *r) {
  if (r->end - r->at > scenario.body_size - c->incoming.offset) fail("a body longer than its header says");
  if (c->incoming.offset < sizeof(Stamp)) {
    size_t size = smaller(r->end - r->at, sizeof(Stamp) - c->incoming.offset);
    memcpy((uint8_t *)&c->incoming.stamp + c->incoming.offset, take(r, size), size);
    c->incoming.offset += size;
  }
  size_t size = r->end - r->at;
  if (size && memcmp(r->at, filler_for(c->incoming.stamp.sequence) + c->incoming.offset, size))
    fail("message %" PRIu64 " is corrupt", c->incoming.stamp.sequence);
  c->incoming.offset += size;
  if (c->incoming.offset == scenario.body_size) on_message(c);
}

/* ---- Connections ---- */

static void on_method(Connection *c, Reader *r) {
  uint32_t method = get32(r);
  if (method == BASIC_DELIVER && c != &producer) {
    on_deliver(c, r);
  } else if (method == BASIC_ACK && c == &producer) {
    on_confirm(r);
  } else if (method == c->awaited) {
    memcpy(c->reply, r->at, smaller(r->end - r->at, sizeof c->reply));
    c->awaited = 0;
  } else if (method == CHANNEL_FLOW) {
    c->paused = !(get8(r) & 1);
    begin_method(c, CHANNEL_FLOW_OK);
    put8(c, !c->paused);
    end_frame(c);
  } else if (method == CONNECTION_CLOSE || method == CHANNEL_CLOSE) {
    int code = get16(r), length = get8(r);
    fail("the broker said %d %.*s", code, length, take(r, length));
  } else if (method == BASIC_NACK) {
    fail("the broker nacked tag %" PRIu64, get64(r));
  } else {
    fail("unexpected method %u.%u", method >> 16, method & 0xFFFF);
  }
}

static void on_frame(Connection *c, uint8_t type, uint16_t channel, Reader *payload) {
  int state = channel == CHANNEL ? c->incoming.state : EXPECT_METHOD;
  if (type == FRAME_METHOD && state == EXPECT_METHOD) on_method(c, payload);
  else if (type == FRAME_HEADER && state == EXPECT_HEADER) on_content_header(c, payload);
  else if (type == FRAME_BODY && state == EXPECT_BODY) on_content_body(c, payload);
  else if (type != FRAME_HEARTBEAT) fail("unexpected frame of type %u on channel %u", type, channel);
}

static void receive(Connection *c) {
  ssize_t count = recv(c->fd, c->in + c->in_size, sizeof c->in - c->in_size, MSG_DONTWAIT);
  if (count < 0 && (errno == EAGAIN || errno == EINTR)) return;
  if (count <= 0 && c->awaited == CONNECTION_TUNE) fail("the broker refused the login");
  if (count <= 0) fail("connection lost: %s", count ? strerror(errno) : "closed by the broker");
  received_at = now();

  Reader input = {c->in, c->in + c->in_size + count};
  while (input.end - input.at >= FRAME_OVERHEAD) {
    Reader frame = input;
    uint8_t type = get8(&frame);
    uint16_t channel = get16(&frame);
    uint32_t size = get32(&frame);
    if (size > c->frame_max - FRAME_OVERHEAD) fail("the broker sent an oversized frame, or is not AMQP 0-9-1");
    if (frame.end - frame.at <= size) break;
    Reader payload = {frame.at, frame.at + size};
    if (*payload.end != FRAME_END) fail("the broker sent a malformed frame");
    on_frame(c, type, channel, &payload);
    input.at = payload.end + 1;
  }
  c->in_size = input.end - input.at;
  memmove(c->in, input.at, c->in_size);
}

static void flush(Connection *c) {
  if (c->fd < 0 || c->out_size == 0) return;
  ssize_t count = send(c->fd, c->out + c->out_sent, c->out_size - c->out_sent, MSG_DONTWAIT | MSG_NOSIGNAL);
  if (count < 0 && errno != EAGAIN && errno != EINTR) fail("connection lost: %s", strerror(errno));
  if (count > 0) c->out_sent += count;
  if (c->out_sent == c->out_size) c->out_sent = c->out_size = 0;
}

static void receive_from_many(void) {
  struct epoll_event events[256];
  for (int i = 0, count = epoll_wait(consumer_poll, events, 256, 0); i < count; i++) {
    receive(events[i].data.ptr);
    flush(events[i].data.ptr);
  }
}

/* Waits until a connection can make progress, or the timeout passes, and handles what arrived. */
static void await_input(int64_t timeout) {
  bool many = options.connections > 1;
  struct pollfd fds[] = {
      {producer.fd, POLLIN | (producer.out_size ? POLLOUT : 0), 0},
      {many ? consumer_poll : consumers->fd, POLLIN | (!many && consumers->out_size ? POLLOUT : 0), 0},
  };
  if (timeout < 0) timeout = 0;
  ppoll(fds, 2, &(struct timespec){timeout / SECOND, timeout % SECOND}, NULL);
  if (interrupted) fail("interrupted");
  if (fds[0].revents & ~POLLOUT) receive(&producer);
  if (fds[1].revents & ~POLLOUT) many ? receive_from_many() : receive(consumers);
}

static Reader await_method(Connection *c, uint32_t method) {
  int64_t deadline = now() + REPLY_LIMIT;
  for (c->awaited = method; c->awaited; await_input(SAMPLE_PERIOD)) {
    if (now() > deadline) fail("timed out waiting for method %u.%u", method >> 16, method & 0xFFFF);
    flush(&producer);
    flush(c);
  }
  return (Reader){c->reply, c->reply + sizeof c->reply};
}

/* Ends the method being written and returns the arguments of its reply. */
static Reader call(Connection *c, uint32_t reply) {
  end_frame(c);
  return await_method(c, reply);
}

static int connect_socket(void) {
  struct addrinfo *addresses;
  int error = getaddrinfo(url.host, url.port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &addresses);
  if (error) fail("cannot resolve %s:%s: %s", url.host, url.port, gai_strerror(error));
  for (struct addrinfo *a = addresses; a; a = a->ai_next) {
    int fd = socket(a->ai_family, SOCK_STREAM, 0);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){.tv_sec = 10}, sizeof(struct timeval));
    if (connect(fd, a->ai_addr, a->ai_addrlen) == 0) {
      freeaddrinfo(addresses);
      return fd;
    }
    error = errno;
    close(fd);
  }
  fail("cannot connect to %s:%s: %s", url.host, url.port, strerror(error));
}

static void open_connection(Connection *c) {
  c->fd = connect_socket();
  if (c != &producer && options.connections > 1)
    epoll_ctl(consumer_poll, EPOLL_CTL_ADD, c->fd, &(struct epoll_event){EPOLLIN, {c}});
  c->frame_max = MAX_FRAME;
  c->in_size = c->out_size = c->out_sent = 0;
  put(c, "AMQP\0\0\x09\x01", 8);
  await_method(c, CONNECTION_START);

  begin_method(c, CONNECTION_START_OK);
  put_table(c, "product", "amqp-load");
  put_short_string(c, "PLAIN");
  put32(c, 2 + strlen(url.user) + strlen(url.password));
  put8(c, 0);
  put(c, url.user, strlen(url.user) + 1);
  put(c, url.password, strlen(url.password));
  put_short_string(c, "en_US");
  Reader tune = call(c, CONNECTION_TUNE);
  take(&tune, 2);
  uint32_t offered = get32(&tune);
  if (offered && offered < MIN_FRAME) fail("the broker offers frames of only %u bytes", offered);
  if (offered) c->frame_max = smaller(offered, MAX_FRAME);

  begin_method(c, CONNECTION_TUNE_OK);
  put16(c, CHANNEL);
  put32(c, c->frame_max);
  put16(c, 0); /* no heartbeats */
  end_frame(c);

  begin_method(c, CONNECTION_OPEN);
  put_short_string(c, url.vhost);
  put16(c, 0);
  call(c, CONNECTION_OPEN_OK);

  begin_method(c, CHANNEL_OPEN);
  put8(c, 0);
  call(c, CHANNEL_OPEN_OK);
}

static void drop_connection(Connection *c) {
  if (c->fd >= 0) close(c->fd);
  c->fd = -1;
}

static void request_close(Connection *c, uint32_t method, uint32_t reply) {
  begin_method(c, method);
  put16(c, 200);
  put_short_string(c, "done");
  put32(c, 0);
  call(c, reply);
}

static void close_connection(Connection *c) {
  request_close(c, CHANNEL_CLOSE, CHANNEL_CLOSE_OK);
  request_close(c, CONNECTION_CLOSE, CONNECTION_CLOSE_OK);
  drop_connection(c);
}

/* ---- Topology ---- */

static bool durable_topology(void) { return reliable() || options.queue_type; }

static void bind_queue(Connection *c, uint32_t queue, const char *pattern) {
  begin_method(c, QUEUE_BIND);
  put16(c, 0);
  put_short_string(c, queue_names[queue]);
  put_short_string(c, exchange_name);
  put_short_string(c, pattern);
  put8(c, 0);
  put_table(c, NULL, NULL);
  call(c, QUEUE_BIND_OK);
}

static void declare_topology(Connection *c) {
  sprintf(exchange_name, "load-%08x", (uint32_t)scramble(now() ^ getpid()));
  for (uint32_t q = 0; q < scenario.queues; q++) sprintf(queue_names[q], "%s-%u", exchange_name, q);
  if (options.resume) snprintf(queue_names[0], sizeof *queue_names, "%s", options.resume);
  topology_exists = true;

  for (uint32_t q = 0; q < scenario.queues; q++) {
    begin_method(c, QUEUE_DECLARE);
    put16(c, 0);
    put_short_string(c, queue_names[q]);
    put8(c, durable_topology() ? DECLARE_DURABLE : 0);
    put_table(c, "x-queue-type", options.queue_type);
    call(c, QUEUE_DECLARE_OK);
    next_sequence[q] = scenario.routing == FANOUT ? 0 : q;
  }
  if (scenario.routing == ROUND_ROBIN) return;

  begin_method(c, EXCHANGE_DECLARE);
  put16(c, 0);
  put_short_string(c, exchange_name);
  put_short_string(c, scenario.routing == FANOUT ? "fanout" : "topic");
  put8(c, durable_topology() ? DECLARE_DURABLE : 0);
  put_table(c, NULL, NULL);
  call(c, EXCHANGE_DECLARE_OK);

  uint32_t bindings = scenario.routing == TOPIC ? options.bindings : scenario.queues;
  for (uint32_t binding = 0; binding < bindings; binding++) {
    char pattern[64] = "";
    if (scenario.routing == TOPIC) topic_pattern(pattern, binding);
    bind_queue(c, binding % scenario.queues, pattern);
  }
}

/* Uses a fresh connection, so that it also works after a failure. Returns how many messages were left. */
static uint64_t delete_topology(void) {
  Connection *c = &producer;
  uint64_t left = 0;
  topology_exists = false;
  drop_connection(&producer);
  for (long i = 0; i < options.connections; i++) drop_connection(&consumers[i]);
  open_connection(c);
  for (uint32_t q = 0; q < scenario.queues; q++) {
    begin_method(c, QUEUE_DELETE);
    put16(c, 0);
    put_short_string(c, queue_names[q]);
    put8(c, 0);
    Reader reply = call(c, QUEUE_DELETE_OK);
    left += get32(&reply);
  }
  if (scenario.routing != ROUND_ROBIN) {
    begin_method(c, EXCHANGE_DELETE);
    put16(c, 0);
    put_short_string(c, exchange_name);
    put8(c, 0);
    call(c, EXCHANGE_DELETE_OK);
  }
  close_connection(c);
  return left;
}

static void enable_confirms(Connection *c) {
  begin_method(c, CONFIRM_SELECT);
  put8(c, 0);
  call(c, CONFIRM_SELECT_OK);
}

static void put_consumer_tag(Connection *c, uint32_t queue) {
  char tag[16];
  sprintf(tag, "%u", queue);
  put_short_string(c, tag);
}

static void start_consumers(void) {
  for (uint32_t q = 0; q < scenario.queues; q++) {
    Connection *c = &consumers[q % options.connections];
    if (reliable() && !options.hold && q < options.connections) {
      begin_method(c, BASIC_QOS);
      put32(c, 0);
      put16(c, PREFETCH);
      put8(c, 0);
      call(c, BASIC_QOS_OK);
    }
    begin_method(c, BASIC_CONSUME);
    put16(c, 0);
    put_short_string(c, queue_names[q]);
    put_consumer_tag(c, q);
    put8(c, acks() ? 0 : CONSUME_NO_ACK);
    put_table(c, "x-stream-offset", is_stream() ? "first" : NULL);
    call(c, BASIC_CONSUME_OK);
  }
}

/* Without this, a RabbitMQ quorum queue discards the acks its channel still buffers when that closes. */
static void cancel_consumers(void) {
  if (held_count) ack(consumers, 0, true);
  for (uint32_t q = 0; q < scenario.queues; q++) {
    Connection *c = &consumers[q % options.connections];
    begin_method(c, BASIC_CANCEL);
    put_consumer_tag(c, q);
    put8(c, 0);
    call(c, BASIC_CANCEL_OK);
  }
}

/* ---- Measuring ---- */

typedef struct {
  int64_t time, own_cpu, broker_cpu;
  uint64_t published, delivered;
} Snapshot;

static clockid_t broker_clock;
static long broker_peak_pages;
static int64_t started_at, declaring_took, first_delivery_took;

static void sample_broker_memory(void) {
  if (!options.pid) return;
  char path[48];
  long pages;
  sprintf(path, "/proc/%ld/statm", options.pid);
  FILE *file = fopen(path, "r");
  if (!file || fscanf(file, "%*d %ld", &pages) != 1) fail("cannot read %s", path);
  fclose(file);
  if (pages > broker_peak_pages) broker_peak_pages = pages;
}

static Snapshot snapshot(void) {
  sample_broker_memory();
  return (Snapshot){now(), read_clock(CLOCK_PROCESS_CPUTIME_ID), options.pid ? read_clock(broker_clock) : 0,
                    published, delivered};
}

static bool window_open(void) {
  return !producer.paused && published - delivered / copies() < scenario.max_undelivered &&
         (!reliable() || published - oldest_unconfirmed < scenario.max_unconfirmed);
}

static int64_t next_publish_time(void) {
  return scenario.rate ? started_at + published * (SECOND / scenario.rate) : 0;
}

/*
 * Publishes up to a total of `limit` and handles what comes back. Returns true once all of those are
 * confirmed and (if `consuming`) delivered, or false at the deadline.
 */
static bool pump(uint64_t limit, bool consuming, int64_t deadline) {
  int64_t progress_at = now(), sampled_at = 0;
  for (uint64_t progress = 0;;) {
    int64_t time = now();
    uint64_t deliveries_owed = consuming ? published * copies() - delivered : 0;
    uint64_t confirms_owed = reliable() ? published - confirmed : 0;
    if (published == limit && !deliveries_owed && !confirms_owed) return true;
    if (time >= deadline) return false;

    if (progress != delivered + confirmed) {
      progress = delivered + confirmed;
      progress_at = time;
    } else if (time - progress_at > STALL_LIMIT + options.delay_ms * (SECOND / 1000)) {
      fail("lost or stalled: %" PRIu64 " deliveries and %" PRIu64 " confirms never came", deliveries_owed,
           confirms_owed);
    }
    if (time - sampled_at >= SAMPLE_PERIOD) {
      sample_broker_memory();
      sampled_at = time;
      time = now();
    }

    flush(consumers);
    while (published < limit && window_open() && producer.out_size < WRITE_BATCH && next_publish_time() <= time)
      publish(time);
    flush(&producer);
    bool more = published < limit && window_open() && producer.out_size == 0;
    await_input(more ? next_publish_time() - now() : SAMPLE_PERIOD);
  }
}

static double per_second(uint64_t count, Snapshot from, Snapshot to) {
  return count ? count * 1e9 / (to.time - from.time) : 0;
}

static void print_latency(const char *prefix, const Histogram *h) {
  if (h->total)
    printf(",\"%sp50_us\":%.0f,\"%sp99_us\":%.0f", prefix, percentile_us(h, 0.5), prefix, percentile_us(h, 0.99));
}

/* Publishing is measured from `start` to `filled`, everything else from `start` to `end`. */
static void report(Snapshot start, Snapshot filled, Snapshot end) {
  uint64_t messages = end.delivered - start.delivered;
  double elapsed = end.time - start.time, broker_cpu = end.broker_cpu - start.broker_cpu;
  if (!messages) fail("nothing was delivered while measuring");

  printf("{\"scenario\":\"%s\",\"queue_type\":\"%s\",\"queues\":%u,\"seconds\":%.2f,\"messages\":%" PRIu64,
         scenario.name, options.queue_type ? options.queue_type : "default", scenario.queues, elapsed / 1e9,
         messages);
  printf(",\"msgs_per_s\":%.0f,\"published_per_s\":%.0f", per_second(messages, start, end),
         per_second(filled.published - start.published, start, filled));
  if (options.keep) printf(",\"queue\":\"%s\"", queue_names[0]);
  printf(",\"declared_per_s\":%.0f", scenario.queues * 1e9 / declaring_took);
  if (scenario.backlog) printf(",\"drained_per_s\":%.0f", per_second(messages, filled, end));
  else print_latency("", &delivery_latency);
  if (options.resume)
    printf(",\"first_delivery_ms\":%.0f,\"first_delivery_cpu_ms\":%.0f", first_delivery_took / 1e6,
           start.broker_cpu / 1e6);
  print_latency("confirm_", &confirm_latency);
  if (options.pid)
    printf(",\"broker_cpu_us_per_msg\":%.3f,\"broker_cpu_pct\":%.0f,\"broker_peak_rss_mb\":%.0f",
           broker_cpu / 1e3 / messages, 100 * broker_cpu / elapsed,
           (double)broker_peak_pages * sysconf(_SC_PAGESIZE) / MIB);
  printf(",\"load_cpu_pct\":%.0f}\n", 100 * (end.own_cpu - start.own_cpu) / elapsed);
}

/* Closing the consumer first returns to the queues any message whose ack the broker dropped. */
static void finish(void) {
  cancel_consumers();
  for (long i = 0; i < options.connections; i++) close_connection(&consumers[i]);
  close_connection(&producer);
  uint64_t left = delete_topology();
  if (left && !is_stream()) fail("%" PRIu64 " messages were still queued after all had been consumed", left);
}

static void finish_in_flight(void) {
  if (!pump(published, true, now() + REPLY_LIMIT)) fail("the messages in flight did not all arrive in time");
}

/* Returns how long it waited for its turns. */
static int64_t run_for(int64_t duration) {
  int64_t waited = 0;
  if (!options.turns) pump(UINT64_MAX, true, now() + duration);
  for (; options.turns && duration > 0; duration -= TURN) {
    waited -= now();
    if (puts("turn") < 0 || fflush(stdout) || getchar() == EOF) fail("nobody gives out turns");
    waited += now();
    pump(UINT64_MAX, true, now() + TURN);
    finish_in_flight();
  }
  return waited;
}

static void run_timed(void) {
  start_consumers();
  started_at = now();
  run_for(options.warm_up * SECOND);
  delivery_latency = confirm_latency = (Histogram){0};
  Snapshot start = snapshot();
  start.time += run_for((options.seconds ? options.seconds : 10) * SECOND);
  Snapshot end = snapshot();
  finish_in_flight();
  finish();
  report(start, end, end);
}

static void run_backlog(void) {
  Snapshot start = snapshot();
  int64_t deadline = start.time + (options.seconds ? options.seconds : 300) * SECOND;
  if (!pump(options.messages, false, deadline)) fail("out of time after %" PRIu64 " confirms", confirmed);
  Snapshot filled = snapshot();
  if (options.keep && !is_stream()) return (void)printf("{\"queue\":\"%s\"}\n", queue_names[0]);
  start_consumers();
  if (!pump(options.messages, true, deadline)) fail("out of time after %" PRIu64 " deliveries", delivered);
  Snapshot end = snapshot();
  if (!options.keep) finish();
  report(start, filled, end);
}

/* Takes from the backlog that an earlier run left, until that is empty or the time is up, and deletes the rest. */
static void resume_backlog(void) {
  int64_t asked_at = now();
  published = confirmed = oldest_unconfirmed = options.messages;
  start_consumers();
  while (!delivered) {
    if (now() - asked_at > 5 * REPLY_LIMIT) fail("the backlog was not delivered");
    pump(published, true, now() + SAMPLE_PERIOD);
  }
  Snapshot start = snapshot();
  first_delivery_took = start.time - asked_at;
  pump(published, true, start.time + (options.seconds ? options.seconds : 300) * SECOND);
  Snapshot end = snapshot();
  delete_topology();
  report(start, start, end);
}

/* ---- Command line ---- */

static _Noreturn void usage(const char *problem) {
  fprintf(stderr, "amqp-load: %s\n\nusage: amqp-load amqp://[USER:PASSWORD@]HOST[:PORT][/VHOST] SCENARIO [OPTIONS]\n\n",
          problem);
  for (size_t i = 0; i < SCENARIO_COUNT; i++) fprintf(stderr, "  %-18s %s\n", SCENARIOS[i].name, SCENARIOS[i].summary);
  fputs("\n"
        "  --seconds N        time measured after the warm-up (10); for backlog, the time allowed (300)\n"
        "  --warm-up N        seconds that are not measured (2)\n"
        "  --pid PID          also report this process's CPU time and peak RSS\n"
        "  --queue-type TYPE  classic, quorum or stream: declare durable queues with this x-queue-type\n"
        "  --queues N         spread the load over N queues (fanout: copy it to N), one consumer each\n"
        "  --messages N       the size of the backlog (500000)\n"
        "  --keep 1           leave the backlog in its queue, and print the queue's name; a stream is read first\n"
        "  --size N           the bytes of each body, from 16\n"
        "  --resume QUEUE     take for --seconds from such a backlog, given the options that made it\n"
        "  --body N           the size of a body in bytes, from 16\n"
        "  --fair-keys N      set x-fair-key to one of N keys, in one queue\n"
        "  --run N            give N messages in a row the same fair key (1)\n"
        "  --bindings N       for topic (10000)\n"
        "  --connections N    N queues, each consumed on its own connection, with 10 in flight for each\n"
        "  --hold N           keep N deliveries unacked, and ack them in random order\n"
        "  --rate N           publish N messages a second\n"
        "  --turns 1          run in turns of 0.5 s: before each, print \"turn\" and wait for a byte of input\n"
        "  --jobs 1           make each message a job, with x-nestmq-job-id\n"
        "  --frame-writes 1   one write for every frame\n"
        "  --delay MS, --keys N, --dedup 1   set x-deliver-after, x-order-key and x-dedup-id\n",
        stderr);
  exit(2);
}

/* Ends the text at the separator and returns what follows, or NULL if there is no separator. */
static char *cut(char *separator) {
  if (separator) *separator++ = '\0';
  return separator;
}

static const char *decode_or(char *text, const char *fallback) {
  if (!text || !*text) return fallback;
  char *out = text;
  for (const char *in = text; *in; in++) {
    if (*in == '%' && strspn(in + 1, "0123456789abcdefABCDEF") >= 2) {
      *out++ = strtol((char[]){in[1], in[2], '\0'}, NULL, 16);
      in += 2;
    } else {
      *out++ = *in;
    }
  }
  *out = '\0';
  return text;
}

static void parse_url(char *text) {
  if (strncmp(text, "amqp://", 7)) usage("the URL must start with amqp://");
  text += 7;
  url.vhost = decode_or(cut(strchr(text, '/')), "/");
  char *host = cut(strrchr(text, '@')), *login = host ? text : NULL;
  if (!host) host = text;
  url.password = decode_or(login ? cut(strchr(login, ':')) : NULL, "guest");
  url.user = decode_or(login, "guest");
  char *after_ipv6 = *host == '[' ? cut(strchr(++host, ']')) : NULL;
  url.port = decode_or(cut(strchr(after_ipv6 ? after_ipv6 : host, ':')), "5672");
  url.host = host;
  if (!*host) usage("the URL has no host");
  if (strlen(url.vhost) > 255) usage("the virtual host's name is too long");
}

static long parse_number(const char *text, long max) {
  char *end;
  long value = strtol(text, &end, 10);
  if (*end || value < 1 || value > max) usage("an option's value is not a number in range");
  return value;
}

static void parse_arguments(int argc, char **argv) {
  if (argc < 3) usage("a URL and a scenario are needed");
  parse_url(argv[1]);
  for (size_t i = 0; i < SCENARIO_COUNT; i++)
    if (!strcmp(argv[2], SCENARIOS[i].name)) scenario = SCENARIOS[i];
  if (!scenario.name) usage("unknown scenario");

  for (int i = 3; i < argc; i += 2) {
    const char *name = argv[i], *value = argv[i + 1];
    if (!value) usage("an option has no value");
    else if (!strcmp(name, "--seconds")) options.seconds = parse_number(value, 86400);
    else if (!strcmp(name, "--warm-up")) options.warm_up = parse_number(value, 86400);
    else if (!strcmp(name, "--messages")) options.messages = parse_number(value, INT32_MAX);
    else if (!strcmp(name, "--pid")) options.pid = parse_number(value, INT32_MAX);
    else if (!strcmp(name, "--queues")) scenario.queues = parse_number(value, MAX_QUEUES);
    else if (!strcmp(name, "--queue-type")) options.queue_type = value;
    else if (!strcmp(name, "--size")) scenario.body_size = parse_number(value, MAX_BODY);
    else if (!strcmp(name, "--keep")) options.keep = parse_number(value, 1);
    else if (!strcmp(name, "--turns")) options.turns = parse_number(value, 1);
    else if (!strcmp(name, "--bindings")) options.bindings = parse_number(value, 1000000);
    else if (!strcmp(name, "--connections")) scenario.queues = options.connections = parse_number(value, MAX_QUEUES);
    else if (!strcmp(name, "--hold")) options.hold = parse_number(value, MAX_HELD);
    else if (!strcmp(name, "--rate")) scenario.rate = parse_number(value, 1000000);
    else if (!strcmp(name, "--frame-writes")) options.frame_writes = parse_number(value, 1);
    else if (!strcmp(name, "--delay")) options.delay_ms = parse_number(value, 3600000);
    else if (!strcmp(name, "--keys")) options.keys = parse_number(value, INT32_MAX);
    else if (!strcmp(name, "--jobs")) options.jobs = parse_number(value, 1);
    else if (!strcmp(name, "--dedup")) options.dedup = parse_number(value, 1);
    else if (!strcmp(name, "--fair-keys")) options.fair_keys = parse_number(value, INT32_MAX);
    else if (!strcmp(name, "--run")) options.run = parse_number(value, INT32_MAX);
    else if (!strcmp(name, "--body")) scenario.body_size = parse_number(value, MAX_BODY);
    else if (!strcmp(name, "--resume")) options.resume = value;
    else usage("unknown option");
  }
  if (options.connections > 1) scenario.max_undelivered = 10 * options.connections;
  if (options.delay_ms) scenario.max_undelivered = UINT32_MAX;
  if (scenario.body_size < sizeof(Stamp)) usage("--body is too small");
  if ((options.fair_keys || options.resume) && scenario.queues > 1) usage("--fair-keys and --resume take one queue");
  if (options.resume && !scenario.backlog) usage("--resume works with backlog");
  if (options.hold && options.connections > 1) usage("--hold works with one connection");
  if (options.queue_type && strcmp(options.queue_type, "classic") && strcmp(options.queue_type, "quorum") && !is_stream())
    usage("unknown queue type");
  if (scenario.body_size < sizeof(Stamp)) usage("a body has at least 16 bytes");
  if (options.pid && clock_getcpuclockid(options.pid, &broker_clock)) usage("--pid names no process");
}

static void on_signal(int number) {
  interrupted = true;
  signal(number, SIG_DFL); /* a second signal skips the clean-up */
}

int main(int argc, char **argv) {
  parse_arguments(argc, argv);
  if (!(consumers = calloc(options.connections, sizeof *consumers))) fail("out of memory");
  for (long i = 0; i < options.connections; i++) consumers[i].fd = -1;
  consumer_poll = epoll_create1(0);
  signal(SIGINT, on_signal);
  signal(SIGTERM, on_signal);
  prctl(PR_SET_TIMERSLACK, 1UL); /* keeps paced publishes evenly spaced */
  for (size_t i = 0; i < sizeof filler; i++) filler[i] = scramble(i);

  open_connection(&producer);
  for (long i = 0; i < options.connections; i++) open_connection(&consumers[i]);
  declaring_took = -now();
  declare_topology(&producer);
  declaring_took += now();
  if (reliable()) enable_confirms(&producer);
  if (options.resume) resume_backlog();
  else if (scenario.backlog) run_backlog();
  else run_timed();
  return 0;
}
