import { rm, writeFile } from 'node:fs/promises';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import { Inject, Injectable } from '@nestjs/common';
import { ModuleRef } from '@nestjs/core';
import { Certificates } from '../../common/certificates.js';
import { urlOf } from '../../common/endpoint.js';
import { errorMessage } from '../../common/error-message.js';
import { type ListenAddress, Listener } from '../../common/listener.js';
import { Log } from '../../common/log.js';
import { type BrokerSettings, SETTINGS } from '../../environment.js';
import { KIB } from '../broker/limits.js';
import { Backups } from './backups.js';
import { type ControlFile, controlFilePath } from './control-file.js';
import type { HttpApplication } from './http/application.js';
import { History } from './observing/history.js';
import { Vitals } from './observing/vitals.js';
import { OperatorToken } from './operator-token.js';

/** A URL has to hold an error of 4,096 characters, each of which may take nine there. */
const LIMITS = { maxHeaderSize: 64 * KIB };

/** The management port. Fastify and the controllers are loaded at the first request, or by `preload`. */
@Injectable()
export class ManagementServer {
  private readonly listeners: Listener[] = [];
  private application: Promise<HttpApplication> | undefined = undefined;
  private state: 'idle' | 'observing' | 'closed' = 'idle';

  constructor(
    @Inject(SETTINGS) private readonly settings: BrokerSettings,
    private readonly log: Log,
    private readonly certificates: Certificates,
    private readonly token: OperatorToken,
    private readonly history: History,
    private readonly vitals: Vitals,
    private readonly backups: Backups,
    private readonly modules: ModuleRef,
  ) {}

  /** The private port of the command line is left out. */
  get addresses(): ListenAddress[] {
    return this.listeners.slice(0, 1).map(({ address }) => address);
  }

  readonly handle = (request: IncomingMessage, response: ServerResponse): void => {
    if (this.state === 'closed') return void response.writeHead(503).end();
    this.load()
      .then((application) => application.handle(request, response))
      .catch((error: unknown) => {
        this.log.error(`Cannot serve the HTTP API: ${errorMessage(error)}`);
        response.writeHead(500).end();
      });
  };

  /** Loads the API now, if anyone can ask for it. */
  async preload(): Promise<void> {
    if (this.settings.managementPort !== false || this.state === 'observing') await this.load();
  }

  /** Starts to take samples. A broker that nobody manages never pays for them. */
  observe(): void {
    if (this.state !== 'idle') return;
    this.state = 'observing';
    this.vitals.start();
    this.history.start();
  }

  /** Opens the port, unless it is off, and tells the command line where it is. */
  async listen(): Promise<void> {
    const { managementPort: port, httpTls, host, dataDir } = this.settings;
    if (port === false) return;
    this.observe();
    const server = httpTls
      ? createTlsServer({ ...this.certificates.options(), ...LIMITS }, this.handle)
      : createServer(LIMITS, this.handle);
    this.certificates.keepCurrent(server);
    this.listeners.push(
      await Listener.open(server, { protocol: httpTls ? 'https' : 'http', host, port }, this.log),
    );
    if (httpTls) await this.listenForCommands();
    const control: ControlFile = {
      url: urlOf(this.listeners.at(-1)!.address),
      managementPort: this.listeners[0]!.address.port,
      token: this.token.text,
    };
    await rm(controlFilePath(dataDir), { force: true });
    await writeFile(controlFilePath(dataDir), JSON.stringify(control), { mode: 0o600, flag: 'wx' });
    await this.backups.removeLeftovers();
  }

  async close(): Promise<void> {
    this.state = 'closed';
    this.history.close();
    this.vitals.close();
    if (this.listeners.length > 0) await rm(controlFilePath(this.settings.dataDir), { force: true });
    await Promise.all(this.listeners.splice(0).map((listener) => listener.close()));
    await (await this.application?.catch(() => undefined))?.close();
  }

  private load(): Promise<HttpApplication> {
    return (this.application ??= import('./http/application.js').then(({ createApplication }) =>
      createApplication(this.modules),
    ));
  }

  /** The command line has no client certificate, and the broker's own seldom names the loopback address. */
  private async listenForCommands(): Promise<void> {
    const server = createServer(LIMITS, (request, response) => {
      if (request.headers.authorization?.startsWith('Bearer ')) this.handle(request, response);
      else response.writeHead(401).end();
    });
    this.listeners.push(
      await Listener.open(server, { protocol: 'http', host: '127.0.0.1', port: 0 }, this.log),
    );
  }
}
