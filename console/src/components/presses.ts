import type { MouseEvent } from 'react';

const DOUBLE_PRESS_MS = 500;
const NEARBY_PX = 8;

let previous = { timeStamp: -Infinity, clientX: 0, clientY: 0 };

/** The browser counts clicks by place and time, also when another button has moved under the pointer. */
export function isSecondClick({ timeStamp, clientX, clientY, detail }: MouseEvent): boolean {
  previous = { timeStamp, clientX, clientY };
  return detail > 1;
}

/** It also knows a second tap and a repeating key, which not every browser counts. */
export function isSecondPress(event: MouseEvent): boolean {
  const { timeStamp, clientX, clientY } = previous;
  const isNearby = Math.hypot(event.clientX - clientX, event.clientY - clientY) < NEARBY_PX;
  return isSecondClick(event) || (isNearby && event.timeStamp - timeStamp < DOUBLE_PRESS_MS);
}
