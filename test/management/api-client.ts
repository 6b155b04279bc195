import { Logger } from '@nestjs/common';
import type { MqBrokerSettings } from '../../src/settings.js';
import { startBroker, type Surroundings } from '../support/broker.js';

Logger.overrideLogger(['error']);

export const basic = (user: string, password: string) => ({
  authorization: `Basic ${Buffer.from(`${user}:${password}`).toString('base64')}`,
});

/** Calls the API with these headers. `get`, `put` and `post` expect success, and give the answer's JSON. */
export function apiClient(root: string, headers: Record<string, string>) {
  const call = async (method: string, path: string, body?: unknown) => {
    const raw = typeof body === 'string' || body instanceof FormData || body instanceof Uint8Array;
    const response = await fetch(new URL(path, `${root}/api/`), {
      method,
      headers,
      body: raw ? body : JSON.stringify(body),
    });
    const text = await response.text();
    const isJson = text !== '' && response.headers.get('content-type')?.includes('json');
    return { status: response.status, headers: response.headers, body: isJson ? JSON.parse(text) : text };
  };
  const succeed = (method: string) => async (path: string, body?: unknown) => {
    const answer = await call(method, path, body);
    if (answer.status >= 300)
      throw new Error(`${method} ${path}: ${answer.status} ${JSON.stringify(answer.body)}`);
    return answer.body;
  };
  return {
    call,
    status: async (method: string, path: string, body?: unknown) => (await call(method, path, body)).status,
    get: succeed('GET'),
    put: succeed('PUT'),
    post: succeed('POST'),
    delete: succeed('DELETE'),
  };
}

export async function startManaged(
  settings: MqBrokerSettings = {},
  surroundings: Partial<Surroundings> = {},
) {
  const broker = await startBroker({ managementPort: 0, ...settings }, surroundings);
  const root = `http://127.0.0.1:${broker.portOf('http')}`;
  const api = apiClient(root, basic('guest', 'guest'));
  return {
    ...broker,
    root,
    api,
    /** Their password is their name, under a hash that is quick to check. */
    addUser: async (
      name: string,
      tags: string,
      patterns?: { configure?: string; write?: string; read?: string; look?: string },
      vhost = '/',
    ) => {
      const { passwordHash } = await broker.runtime.directory.passwords.hash(
        name,
        'rabbit_password_hashing_sha256',
      );
      await api.put(`users/${name}`, { password_hash: passwordHash, tags });
      if (patterns)
        await api.put(`permissions/${encodeURIComponent(vhost)}/${name}`, {
          configure: '',
          write: '',
          read: '',
          ...patterns,
        });
      const url = `${broker.runtime.url.replace('//', `//${name}:${name}@`)}/${encodeURIComponent(vhost)}`;
      return { ...apiClient(root, basic(name, name)), url };
    },
  };
}

export const EVERYTHING = { configure: '.*', write: '.*', read: '.*' };
export const names = (items: Array<{ name: string }>) => items.map(({ name }) => name);
