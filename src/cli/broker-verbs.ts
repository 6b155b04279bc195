import { resolve } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { type Command, Option } from 'commander';
import type { Api } from './api.js';
import { EXIT, Failure } from './failure.js';
import type { Row } from './output.js';
import { ask } from './prompts.js';
import { addVerb, type Invocation } from './verb.js';

const EXIT_WAIT_MS = 30_000;

interface NodeFacts extends Row {
  name: string;
  running: boolean;
  os_pid: string;
  db_dir: string;
  uptime: number;
  mem_used: number;
  mem_limit: number;
  disk_free: number;
  disk_free_limit: number;
}

interface Overview {
  node: string;
  product_version: string;
  alarms: string[];
  unreachable_nodes?: string[];
  unreachable_queues?: number;
  listeners: Array<{ protocol: string; ip_address: string; port: number }>;
  object_totals: Record<string, number>;
  queue_totals: Record<string, number>;
}

const mebibytes = (bytes: number): string => `${Math.round(bytes / 2 ** 20)} MiB`;

export function addBrokerVerbs(program: Command): void {
  addVerb(program, {
    usage: 'status',
    summary: 'show whether the broker runs, and how it fares',
    examples: ['', '--formatter json'],
    run: status,
  });
  addVerb(program, {
    usage: 'await_startup',
    summary: 'wait until the broker takes clients, for 300 s or --timeout; it needs no login',
    examples: ['', '--url http://mq.example.com:15672 --timeout 60'],
    awaitsBroker: true,
    run: ({ api }) => api.get('health/ready'),
  });
  addVerb(program, {
    usage: 'stop',
    summary: "end the broker's process, and wait until its data directory is free",
    examples: [''],
    run: async ({ api, out }) => {
      out.say('Stopping the broker ...');
      await api.call('POST', 'broker/stop');
      await untilGone(api);
    },
  });
  addVerb(program, {
    usage: 'stop_app',
    summary: "close the queues and the clients' ports, and leave the process running",
    examples: [''],
    run: ({ api, out }) => api.call('POST', 'broker/stop-app').then(() => out.say('The broker is stopped.')),
  });
  addVerb(program, {
    usage: 'start_app',
    summary: 'undo stop_app',
    examples: [''],
    lengthy: true,
    run: ({ api, out }) => api.call('POST', 'broker/start-app').then(() => out.say('The broker is running.')),
  });
  addVerb<{ yes?: boolean }>(program, {
    usage: 'reset',
    summary: 'delete all messages, definitions and users, after stop_app',
    examples: ['', '--yes'],
    options: [new Option('-y, --yes', 'do not ask')],
    lengthy: true,
    run: async ({ api, out, flags }) => {
      const answer = flags.yes
        ? 'yes'
        : await ask(`Delete all messages, queues and users of the broker at ${api.url}? Type yes: `);
      if (answer?.trim().toLowerCase() !== 'yes')
        throw new Failure(EXIT.usage, 'nothing was reset; answer yes, or give --yes');
      await api.call('POST', 'broker/reset');
      out.say('The broker is reset; start_app starts it.');
    },
  });
  addVerb(program, {
    usage: 'backup <directory>',
    summary: "copy a running broker's data, as it is at one moment, to a new directory on its machine",
    examples: ['/var/backups/nestmq/monday'],
    lengthy: true,
    run: async ({ api, out }, directory: string) => {
      const copy = await api.call<{ path: string; files: number; bytes: number }>('POST', 'broker/backup', {
        path: resolve(directory),
      });
      out.result(`Copied ${copy.files} files, ${mebibytes(copy.bytes)}, to ${copy.path}`, copy);
    },
  });
}

async function status({ api, out }: Invocation): Promise<void> {
  const overview = await api.get<Overview>('overview');
  const node = (await api.get<NodeFacts[]>('nodes')).find(({ name }) => name === overview.node)!;
  if (out.isJson) return out.json({ ...node, ...overview });
  const {
    messages_ready: ready,
    messages_unacknowledged: unacked,
    messages_delayed: delayed,
    messages_retrying: retrying,
  } = overview.queue_totals;
  const { unreachable_nodes: silentNodes = [], unreachable_queues: silentQueues = 0 } = overview;
  const lines = {
    Node: `${node.name}, NestMQ ${overview.product_version}`,
    'OS PID': node.os_pid,
    'Uptime (seconds)': Math.round(node.uptime / 1000),
    'Data directory': node.db_dir,
    Listeners: overview.listeners
      .map(({ protocol, ip_address: host, port }) => `${protocol} ${host}:${port}`)
      .join(', '),
    Alarms: overview.alarms.join(', ') || 'none',
    Memory: `${mebibytes(node.mem_used)} used, with a limit of ${mebibytes(node.mem_limit)}`,
    Disk: `${mebibytes(node.disk_free)} free, with a limit of ${mebibytes(node.disk_free_limit)}`,
    Totals: Object.entries(overview.object_totals)
      .map(([name, count]) => `${count} ${name}`)
      .join(', '),
    Messages: `${ready} ready, ${unacked} unacknowledged, ${delayed} delayed, ${retrying} retrying`,
    ...(silentNodes.length > 0 && { 'Unreachable nodes': silentNodes.join(', ') }),
    ...(silentQueues > 0 && { 'Unreachable queues': silentQueues }),
  };
  for (const [name, value] of Object.entries(lines)) out.row({ line: `${name}: ${value}` }, ['line']);
}

/** The management port is the last thing that the broker closes. */
async function untilGone(api: Api): Promise<void> {
  for (const deadlineMs = performance.now() + EXIT_WAIT_MS; performance.now() < deadlineMs; await pause(50)) {
    if (!(await api.has('health/live').catch(() => false))) return;
  }
  throw new Failure(1, `the broker has closed its queues, but still runs after ${EXIT_WAIT_MS / 1000} s`);
}
