import { type Terms, VERSION_HEADER } from '../contracts/contract.js';
import { jsonSerializer } from '../json-serializer.js';
import type { MqRuntime } from '../mq-runtime.js';
import { channelOf, hasWildcard, serverOf } from './channels.js';
import type { Flow } from './flows.js';
import type { Schemas } from './schemas.js';
import { Section } from './section.js';

interface Reference {
  readonly $ref: string;
}

type Entry = Reference & { readonly key: string };

/** Collects an app's flows into the parts of an AsyncAPI document. */
export class Document {
  private readonly servers = new Section<object>('#/servers');
  private readonly channels = new Section<{ messages: Record<string, Reference> }>('#/channels');
  private readonly operations = new Section('#/operations');
  private readonly messages = new Section('#/components/messages');

  constructor(private readonly schemas: Schemas) {}

  add(flow: Flow): void {
    const { action, name, details } = flow;
    const channel = this.channelOf(flow);
    const message = this.messageOf(flow);
    this.operations.add(flow, name, () => ({
      action,
      title: name,
      channel: { $ref: channel.$ref },
      messages: [this.carry(channel, message)],
      reply: this.replyOf(flow, message),
      'x-nestmq': details,
    }));
  }

  serversOf({ settings }: MqRuntime): Reference[] {
    return settings.urls.map((url) => ({
      $ref: this.servers.add(url, settings.connection ?? 'default', () => serverOf(url)).$ref,
    }));
  }

  toJSON(): object {
    const { servers, channels, operations, messages, schemas } = this;
    return { servers, channels, operations, components: { messages, schemas: schemas.section } };
  }

  private channelOf({ action, runtime, address }: Flow): Entry {
    const { queue, exchange, routingKey } = address;
    const isPattern = action === 'receive' && hasWildcard(routingKey);
    const identity = JSON.stringify([runtime.settings.connection, queue, exchange, routingKey, isPattern]);
    return this.channels.add(identity, queue ?? `${exchange} ${routingKey ?? ''}`, () => ({
      ...channelOf(runtime, address, isPattern),
      servers: this.serversOf(runtime),
      messages: {},
    }));
  }

  /** An operation has to refer to a message by way of its channel. */
  private carry(channel: Entry, { key, $ref }: Entry): Reference {
    this.channels.get(channel.key).messages[key] = { $ref };
    return { $ref: `${channel.$ref}/messages/${key}` };
  }

  private messageOf({ terms, envelope, runtime, address }: Flow): Entry {
    if (terms) return this.messages.add(terms, terms.name, () => this.contractMessage(terms, runtime));
    if (envelope) {
      const { pattern, isEvent } = envelope;
      const name = typeof pattern === 'string' ? pattern : JSON.stringify(pattern);
      const properties = {
        pattern: { const: pattern },
        data: {},
        id: isEvent ? undefined : { type: 'string' },
      };
      const payload = { type: 'object', properties, required: ['pattern'] };
      return this.messages.add(`pattern ${isEvent} ${name}`, name, () => ({ name, payload }));
    }
    const name = address.queue ?? (address.routingKey || address.exchange!);
    return this.messages.add(`untyped ${name}`, name, () => ({ name }));
  }

  private contractMessage(
    { name, description, schema, version }: Terms,
    runtime: MqRuntime,
  ): Record<string, unknown> {
    const headers = { type: 'object', properties: { [VERSION_HEADER]: { type: 'integer', const: version } } };
    return {
      name,
      description,
      contentType: contentTypeOf(runtime),
      headers: { ...headers, required: version > 1 ? [VERSION_HEADER] : undefined },
      payload: this.schemas.refer(schema, name),
    };
  }

  private replyOf({ terms, envelope, runtime }: Flow, request: Entry): object | undefined {
    const reply = terms?.reply;
    if (!reply && (!envelope || envelope.isEvent)) return undefined;
    const name = `${terms?.name ?? 'pattern'} reply`;
    const message = this.messages.add(terms ? request.$ref : name, name, () => ({
      name,
      contentType: reply && contentTypeOf(runtime),
      payload: reply
        ? this.schemas.refer(reply, name)
        : { type: 'object', properties: { id: {}, response: {}, err: {}, isDisposed: { type: 'boolean' } } },
    }));
    const channel = this.channels.add(`replies ${runtime.settings.connection}`, 'replies', () => ({
      address: null,
      description: 'The queue that a request names in its reply-to property.',
      servers: this.serversOf(runtime),
      messages: {},
    }));
    return { channel: { $ref: channel.$ref }, messages: [this.carry(channel, message)] };
  }
}

/** An app's own serializer chooses a type for each payload. */
function contentTypeOf({ settings }: MqRuntime): string | undefined {
  return settings.serializer === jsonSerializer ? 'application/json' : undefined;
}
