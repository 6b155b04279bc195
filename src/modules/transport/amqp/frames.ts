export const PROTOCOL_HEADER = Buffer.from('AMQP\x00\x00\x09\x01', 'latin1');
export const FRAME = { method: 1, header: 2, body: 3, heartbeat: 8 } as const;
export const FRAME_END = 0xce;
/** Type, channel and size. The end octet follows the payload. */
export const FRAME_PREFIX_BYTES = 7;
export const FRAME_OVERHEAD_BYTES = 8;
/** Class, weight and body size, which the properties follow. */
export const CONTENT_HEADER_BYTES = 12;
export const BASIC_CLASS = 60;

export const MAX_FRAME_BYTES = 131_072;
export const MIN_FRAME_BYTES = 4096;

// Buffer's own accessors check their arguments, which shows at two million messages a second.

export function uint32At(bytes: Buffer, at: number): number {
  return ((bytes[at]! << 24) | (bytes[at + 1]! << 16) | (bytes[at + 2]! << 8) | bytes[at + 3]!) >>> 0;
}

/** Gives 0 for a frame that holds no method. */
export function methodIdOf(type: number, bytes: Buffer, start: number, end: number): number {
  return type === FRAME.method && end - start >= 4 ? uint32At(bytes, start) : 0;
}

export function uint64At(bytes: Buffer, at: number): number {
  const high = uint32At(bytes, at);
  return high === 0 ? uint32At(bytes, at + 4) : high * 2 ** 32 + uint32At(bytes, at + 4);
}

export function putUint32(bytes: Buffer, at: number, value: number): number {
  bytes[at] = value >>> 24;
  bytes[at + 1] = value >>> 16;
  bytes[at + 2] = value >>> 8;
  bytes[at + 3] = value;
  return at + 4;
}
