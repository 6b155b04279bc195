const BYTE_UNITS = ['B', 'KiB', 'MiB', 'GiB', 'TiB'];
const TIME_UNITS = [
  ['d', 86_400_000],
  ['h', 3_600_000],
  ['min', 60_000],
  ['s', 1000],
] as const;
const WHOLE = new Intl.NumberFormat('en', { maximumFractionDigits: 0 });
const TENTHS = new Intl.NumberFormat('en', { maximumFractionDigits: 1 });
const COMPACT = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });

export const count = (value = 0): string => WHOLE.format(value);
export const compact = (value: number): string => COMPACT.format(value);
export const rate = (perSecond = 0): string => `${(perSecond < 100 ? TENTHS : WHOLE).format(perSecond)}/s`;
export const plural = (value: number, noun: string): string =>
  `${count(value)} ${noun}${value === 1 ? '' : 's'}`;
export const yesNo = (value: boolean): string => (value ? 'yes' : 'no');
export const exchangeLabel = (name: string): string => name || '(default)';
export const moment = (epochMs: number): string => new Date(epochMs).toLocaleString();
export const valueText = (value: unknown): string =>
  typeof value === 'string' ? value : JSON.stringify(value);

export function bytes(size: number): string {
  const power = Math.min(Math.floor(Math.log2(Math.max(size, 1)) / 10), BYTE_UNITS.length - 1);
  return `${TENTHS.format(size / 1024 ** power)} ${BYTE_UNITS[power]}`;
}

export function duration(ms: number): string {
  const [unit, unitMs] = TIME_UNITS.find(([, size]) => ms >= size) ?? ['ms', 1];
  return `${(ms < 10 * unitMs ? TENTHS : WHOLE).format(ms / unitMs)} ${unit}`;
}

/** For a setting, which must not be rounded. */
export function exactDuration(ms: number): string {
  const [unit, unitMs] = TIME_UNITS.find(([, size]) => ms % size === 0) ?? ['ms', 1];
  return `${count(ms / unitMs)} ${unit}`;
}

export function fromNow(epochMs: number): string {
  const aheadMs = epochMs - Date.now();
  if (Math.abs(aheadMs) < 1000) return 'now';
  return aheadMs > 0 ? `in ${duration(aheadMs)}` : `${duration(-aheadMs)} ago`;
}
