import { createHash, createHmac, randomBytes, scrypt, timingSafeEqual } from 'node:crypto';
import pLimit from 'p-limit';
import { BrokerError } from '../broker/broker-error.js';

/** The name fixes the cost parameters, so that stronger ones can come under a new name. */
export const SCRYPT = 'nestmq_password_hashing_scrypt';
export const RABBITMQ_MD5 = 'rabbit_password_hashing_md5';
export const RABBITMQ_SHA256 = 'rabbit_password_hashing_sha256';
const RABBITMQ_DIGESTS: ReadonlyMap<string, string> = new Map([
  [RABBITMQ_SHA256, 'sha256'],
  ['rabbit_password_hashing_sha512', 'sha512'],
  [RABBITMQ_MD5, 'md5'],
]);
export const HASHING_ALGORITHMS: readonly string[] = [SCRYPT, ...RABBITMQ_DIGESTS.keys()];

const SCRYPT_COST = { N: 2 ** 15, r: 8, p: 1, maxmem: 64 * 1024 * 1024 };
const SCRYPT_SALT_BYTES = 16;
const RABBITMQ_SALT_BYTES = 4;
const MAX_WAITING_HASHES = 256;
const MAX_REMEMBERED = 10_000;

/** Base64 of a salt and then the digest. An empty hash matches no password. */
export interface HashedPassword {
  readonly passwordHash: string;
  readonly hashingAlgorithm: string;
}

/** Hashes and checks passwords, off the event loop. */
export class Passwords {
  /** One at a time, so that logins never take the threads that sync the journal. */
  private readonly inTurn = pLimit(1);
  /** Checks that passed or are under way are kept by a keyed digest, so that a client's 100 connections cost one scrypt. */
  private readonly checks = new Map<string, Promise<boolean>>();
  private readonly secret = randomBytes(32);

  async hash(password: string, hashingAlgorithm: string = SCRYPT): Promise<HashedPassword> {
    const salt = randomBytes(hashingAlgorithm === SCRYPT ? SCRYPT_SALT_BYTES : RABBITMQ_SALT_BYTES);
    return {
      hashingAlgorithm,
      passwordHash: (await this.salted(password, salt, hashingAlgorithm)).toString('base64'),
    };
  }

  async matches(password: string, hashed: HashedPassword): Promise<boolean> {
    const key = createHmac('sha256', this.secret)
      .update(`${hashed.passwordHash} ${password}`)
      .digest('base64');
    if (this.checks.size >= MAX_REMEMBERED) this.checks.clear();
    if (!this.checks.has(key)) this.checks.set(key, this.check(password, hashed));
    let matched = false;
    try {
      return (matched = await this.checks.get(key)!);
    } finally {
      if (!matched) this.checks.delete(key);
    }
  }

  private async check(
    password: string,
    { passwordHash, hashingAlgorithm }: HashedPassword,
  ): Promise<boolean> {
    const stored = Buffer.from(passwordHash, 'base64');
    const salt = stored.subarray(0, hashingAlgorithm === SCRYPT ? SCRYPT_SALT_BYTES : RABBITMQ_SALT_BYTES);
    const computed = await this.salted(password, salt, hashingAlgorithm);
    return computed.length === stored.length && timingSafeEqual(computed, stored);
  }

  private async salted(password: string, salt: Buffer, algorithm: string): Promise<Buffer> {
    const digest = RABBITMQ_DIGESTS.get(algorithm);
    if (digest) return Buffer.concat([salt, createHash(digest).update(salt).update(password).digest()]);
    if (this.inTurn.pendingCount >= MAX_WAITING_HASHES) {
      throw new BrokerError('ACCESS_REFUSED', 'too many logins are being checked; try again');
    }
    const derive = (): Promise<Buffer> =>
      new Promise((resolve, reject) =>
        scrypt(password, salt, 32, SCRYPT_COST, (error, key) => (error ? reject(error) : resolve(key))),
      );
    return Buffer.concat([salt, await this.inTurn(derive)]);
  }
}
