import type { ReactNode } from 'react';
import { useApi } from '../../api/queries';
import { queuePath } from '../../api/request';
import type { Hold, QueueDetails } from '../../api/types';
import { Badge, Card, Facts } from '../../components/layout';
import { Loaded } from '../../components/loaded';
import { count, exactDuration } from '../../format';
import { HoldNotice, holdOf } from './holds';

interface Rate {
  limit: number;
  window_ms: number;
}

interface LimitsInForce {
  rates: Rate[];
  max_active: number | null;
  key_rates: Rate[];
  key_max_active: number | null;
}

const rateText = (rates: readonly Rate[]): string =>
  rates.map(({ limit, window_ms }) => `${count(limit)} in ${exactDuration(window_ms)}`).join(', and ');

const activeText = (max: number | null): string => (max === null ? '' : `${count(max)} unacked at once`);

export function Limits({ queue }: { queue: QueueDetails }): ReactNode {
  const query = useApi<LimitsInForce>(`${queuePath(queue)}/limits`);
  const shown = (hold: Hold, text: string): ReactNode =>
    text === '' ? (
      <span className="muted">none</span>
    ) : (
      <>
        {text} {holdOf(queue) === hold && <Badge tone="warn">holds it back</Badge>}
      </>
    );
  return (
    <Card title="Limits in force">
      <HoldNotice queue={queue} />
      <Loaded query={query}>
        {(limits) => (
          <Facts
            entries={[
              ['Rate limit', shown('rate-limit', rateText(limits.rates))],
              ['Active limit', shown('max-active', activeText(limits.max_active))],
              ['Rate limit of each key', shown('key-rate-limit', rateText(limits.key_rates))],
              ['Active limit of each key', shown('key-max-active', activeText(limits.key_max_active))],
            ]}
          />
        )}
      </Loaded>
      <p className="muted">
        These are the strictest of those that the queue’s arguments, its policy and its present consumers set.
      </p>
    </Card>
  );
}
