import assert from 'node:assert/strict';
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { get as getHttp } from 'node:http';
import { get as getHttps } from 'node:https';
import { join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

const CLI = fileURLToPath(new URL('../../../dist/src/cli/nestmq.js', import.meta.url));
const PROBE_WAIT_MS = 60_000;

/**
 * Does for one pod of a rendered StatefulSet what a kubelet would, with a process in place of a container.
 * A directory stands in for each volume, and an address on loopback for the pod's address and its name in DNS.
 */
export class Pod {
  log = '';

  /** `secrets` are those that the chart does not render, as `{ name: { key: text } }`. */
  constructor(objects, ordinal, { root, namespace, secrets }) {
    const { metadata, spec } = objects.find(({ kind }) => kind === 'StatefulSet');
    [this.container] = spec.template.spec.containers;
    this.name = `${metadata.name}-${ordinal}`;
    this.ip = `127.0.23.${ordinal + 1}`;
    this.root = join(root, this.name);
    this.secrets = { ...secrets, ...renderedSecrets(objects) };
    this.#mountVolumes(spec);
    const nodes = objects.find((each) => each.kind === 'Service' && each.metadata.name === spec.serviceName);
    assert.deepEqual([nodes.spec.clusterIP, nodes.spec.publishNotReadyAddresses], ['None', true]);
    this.env = this.#environment(`${this.name}.${spec.serviceName}.${namespace}.svc.cluster.local`);
  }

  port(name) {
    return this.container.ports.find((port) => port.name === name).containerPort;
  }

  async start() {
    this.process = spawn('nestmq', this.container.args, { env: this.env, cwd: this.root });
    this.exited = once(this.process, 'close');
    for (const output of [this.process.stdout, this.process.stderr])
      output.on('data', (text) => (this.log += text));
    for (const probe of ['startupProbe', 'livenessProbe', 'readinessProbe']) {
      for (const endMs = Date.now() + PROBE_WAIT_MS; !(await this.passes(probe)); await pause(100))
        assert(this.process.exitCode === null && Date.now() < endMs, `${probe} failed:\n${this.log}`);
    }
  }

  passes(probe) {
    return this.#act(this.container[probe]).then(
      () => true,
      () => false,
    );
  }

  async exec(command, ...args) {
    return (await promisify(execFile)(command, args, { env: this.env, cwd: this.root })).stdout;
  }

  preStop() {
    return this.#act(this.container.lifecycle.preStop);
  }

  /** Resolves with the exit code. */
  async signal(name) {
    this.process?.kill(name);
    return (await this.exited)?.[0];
  }

  async #act({ exec, tcpSocket, httpGet }) {
    if (exec) return this.exec(...exec.command);
    const address = { host: this.ip, port: this.port((tcpSocket ?? httpGet).port) };
    if (tcpSocket) {
      const socket = connect(address);
      return once(socket, 'connect').finally(() => socket.destroy());
    }
    // The kubelet checks no certificate.
    const options = { ...address, path: httpGet.path, agent: false, rejectUnauthorized: false };
    const [response] = await once((httpGet.scheme === 'HTTPS' ? getHttps : getHttp)(options), 'response');
    assert.equal(response.resume().statusCode, 200);
  }

  #mountVolumes({ template, volumeClaimTemplates }) {
    const volumes = [...template.spec.volumes, ...volumeClaimTemplates.map(({ metadata }) => metadata)];
    for (const { name, mountPath } of this.container.volumeMounts) {
      const { secret } = volumes.find((volume) => volume.name === name);
      mkdirSync(join(this.root, mountPath), { recursive: true });
      for (const [key, text] of secret ? Object.entries(this.secrets[secret.secretName]) : [])
        writeFileSync(join(this.root, mountPath, key), text);
    }
    mkdirSync(join(this.root, 'bin'), { recursive: true });
    writeFileSync(join(this.root, 'bin/nestmq'), '#!/bin/sh\nexec node "$CLI" "$@"\n', { mode: 0o755 });
  }

  #environment(dnsName) {
    const env = { PATH: `${join(this.root, 'bin')}:${process.env.PATH}`, CLI };
    for (const { name, value, valueFrom } of this.container.env) {
      // A reference stays as it is unless its variable comes earlier.
      const text = valueFrom
        ? this.#valueFrom(valueFrom)
        : value.replaceAll(/\$\((\w+)\)/g, (reference, other) => env[other] ?? reference);
      if (text === undefined) continue;
      const isMounted = this.container.volumeMounts.some(({ mountPath }) => text.startsWith(`${mountPath}/`));
      env[name] = isMounted ? join(this.root, text) : ['0.0.0.0', dnsName].includes(text) ? this.ip : text;
    }
    assert.equal(env.NESTMQ_HOST, this.ip);
    assert.equal(env.NESTMQ_CLUSTER_ADVERTISE ?? this.ip, this.ip);
    assert(env.NESTMQ_DATA_DIR.startsWith(this.root), 'the data directory is on no volume');
    return env;
  }

  #valueFrom({ fieldRef, secretKeyRef }) {
    if (fieldRef) return { 'metadata.name': this.name }[fieldRef.fieldPath];
    const text = this.secrets[secretKeyRef.name][secretKeyRef.key];
    assert(text !== undefined || secretKeyRef.optional, `the Secret lacks ${secretKeyRef.key}`);
    return text;
  }
}

function renderedSecrets(objects) {
  const decoded = (data) =>
    Object.entries(data).map(([key, text]) => [key, Buffer.from(text, 'base64').toString()]);
  const secrets = objects.filter(({ kind }) => kind === 'Secret');
  return Object.fromEntries(
    secrets.map(({ metadata, data }) => [metadata.name, Object.fromEntries(decoded(data))]),
  );
}
