import { unescape } from 'node:querystring';
import { type ChannelModel, connect, credentials, type SocketOptions } from 'amqplib';
import type { Settings } from '../settings.js';
import { withBatchedWrites } from './batch-writes.js';
import type { HeartbeatThread, Relay } from './heartbeat-thread.js';

const HANDSHAKE_TIMEOUT_MS = 5_000;
const HEARTBEAT_SECONDS = 15;
/** amqplib waits for the socket whenever this is full, and Node's own size would split a burst into many writes. */
const WRITE_BUFFER_BYTES = 256 * 1024;

/** Connects and logs in. Aborting `socket` destroys the socket, then or at any later time. */
export async function shakeHands(
  url: URL,
  name: string,
  settings: Settings,
  heartbeats: HeartbeatThread,
  socket: AbortController,
): Promise<ChannelModel> {
  const { credentials: login = credentialsOf(url), ...tls }: SocketOptions = settings.tls ?? {};
  const relay = await relayTo(url, tls, heartbeats, socket);
  const address = new URL(url);
  if (!address.searchParams.has('heartbeat')) address.searchParams.set('heartbeat', `${HEARTBEAT_SECONDS}`);
  if (relay) Object.assign(address, { protocol: 'amqp:', hostname: '127.0.0.1', port: relay.port });
  const options = {
    ...(!relay && tls),
    credentials: login,
    noDelay: true,
    writableHighWaterMark: WRITE_BUFFER_BYTES,
    timeout: HANDSHAKE_TIMEOUT_MS,
    signal: socket.signal,
    clientProperties: { connection_name: name, 'nestmq.relay': relay?.secret },
  };
  try {
    return await withBatchedWrites(() => connect(address.href, options));
  } finally {
    relay?.release();
  }
}

async function relayTo(
  url: URL,
  tls: SocketOptions,
  heartbeats: HeartbeatThread,
  socket: AbortController,
): Promise<Relay | undefined> {
  const timer = setTimeout(() => socket.abort(new Error('connect ETIMEDOUT')), HANDSHAKE_TIMEOUT_MS);
  try {
    return await heartbeats.connect(url, tls, socket.signal);
  } catch (error) {
    throw socket.signal.aborted ? socket.signal.reason : error;
  } finally {
    clearTimeout(timer);
  }
}

/** amqplib reads escapes as Latin-1. It is left to do so for those that are not UTF-8, and for its default login. */
function credentialsOf({ username, password }: URL): SocketOptions['credentials'] {
  const [user, secret] = [unescape(username), unescape(password)];
  const both = user + secret;
  return both === '' || both.includes('\ufffd') ? undefined : credentials.plain(user, secret);
}
