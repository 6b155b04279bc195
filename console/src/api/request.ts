const TIMEOUT_MS = { read: 15_000, write: 120_000 };
const UNREACHABLE = 0;
/** What a proxy answers for a broker that it cannot reach. */
const GATEWAY_STATUSES = [502, 503, 504];

interface Refusal {
  reason?: string;
  detail?: string;
}

class ApiError extends Error {
  constructor(
    readonly status: number,
    message: string,
    readonly answer?: Refusal,
  ) {
    super(message);
  }
}

export const statusOf = (error: unknown): number | undefined =>
  error instanceof ApiError ? error.status : undefined;
/** The body of a refusal, which may say more than its reason. */
export const answerIn = (error: unknown): object | undefined =>
  error instanceof ApiError ? error.answer : undefined;
export const isUnreachable = (error: unknown): boolean => statusOf(error) === UNREACHABLE;

/** A template tag that makes each value one segment of a path. */
export function path(parts: TemplateStringsArray, ...names: string[]): string {
  return String.raw(parts, ...names.map(encodeURIComponent));
}

export const exchangePath = (vhost: string, name: string): string =>
  path`exchanges/${vhost}/${name || 'amq.default'}`;
export const queuePath = ({ vhost, name }: { vhost: string; name: string }): string =>
  path`queues/${vhost}/${name}`;
export const within = (list: string, vhost: string | undefined): string =>
  vhost === undefined ? list : list + path`/${vhost}`;

type Method = 'GET' | 'PUT' | 'POST' | 'DELETE';

export async function request<Answer = void>(
  method: Method,
  url: string,
  body?: unknown,
  signal?: AbortSignal,
): Promise<Answer> {
  return (await call<Answer>(method, url, { body, signal })).thing;
}

/** For a question that changes nothing, and is a POST only because it needs a body. */
export async function inquire<Answer>(url: string, body: object, signal?: AbortSignal): Promise<Answer> {
  return (await call<Answer>('POST', url, { body, signal, acts: false })).thing;
}

/** The broker refuses this if the thing exists, which a plain request would replace. */
export async function create(url: string, body: object, method: Method = 'PUT'): Promise<void> {
  await call(method, url, { body, conditions: { 'If-None-Match': '*' } });
}

/** The broker refuses this if the thing is gone, or is not at the version that `readVersioned` gave. */
export async function replace(url: string, body: object, version = '*'): Promise<void> {
  await call('PUT', url, { body, conditions: { 'If-Match': version } });
}

export const readVersioned = <Thing>(url: string): Promise<Versioned<Thing>> => call('GET', url, {});

interface Versioned<Thing> {
  readonly thing: Thing;
  readonly version: string;
}

interface Sending {
  readonly body?: unknown;
  readonly signal?: AbortSignal;
  readonly conditions?: Record<string, string>;
  /** Whether it may change anything. By default, all but a GET may. */
  readonly acts?: boolean;
}

async function call<Thing>(method: Method, url: string, sending: Sending): Promise<Versioned<Thing>> {
  // A browser resolves these even when they are encoded, and so would act on something else.
  if (/^[^?]*\/\.\.?(\/|\?|$)/.test(url)) {
    throw new Error('A browser cannot address a name that is “.” or “..”. Use the command line.');
  }
  const [{ status, ok, headers }, text] = await send(method, url, sending);
  if (ok)
    return { thing: (text ? JSON.parse(text) : undefined) as Thing, version: headers.get('etag') ?? '' };
  const refusal = refusalIn(text);
  const reason = refusal?.detail ?? refusal?.reason;
  if (reason === undefined && GATEWAY_STATUSES.includes(status)) throw unreachable(method, sending);
  throw new ApiError(status, reason ?? `The broker answered with status ${status}.`, refusal);
}

async function send(method: Method, url: string, sending: Sending): Promise<[Response, text: string]> {
  const { body, signal, conditions } = sending;
  const timeout = AbortSignal.timeout(method === 'GET' ? TIMEOUT_MS.read : TIMEOUT_MS.write);
  try {
    const response = await fetch(`api/${url}`, {
      method,
      headers: {
        'X-Requested-With': 'nestmq',
        ...conditions,
        ...(body !== undefined && { 'Content-Type': 'application/json' }),
      },
      body: body instanceof Blob ? body : JSON.stringify(body),
      signal: signal ? AbortSignal.any([signal, timeout]) : timeout,
    });
    return [response, await response.text()];
  } catch {
    throw unreachable(method, sending);
  }
}

function unreachable(method: Method, { acts = method !== 'GET' }: Sending): ApiError {
  const doubt = acts ? ' It may or may not have acted on this.' : '';
  return new ApiError(UNREACHABLE, `The broker did not answer.${doubt}`);
}

function refusalIn(text: string): Refusal | undefined {
  try {
    return JSON.parse(text) as Refusal;
  } catch {
    return undefined;
  }
}
