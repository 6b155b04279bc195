import { Deadline } from '../deadline.js';
import { MqPublishError } from '../errors.js';
import { describeTarget, type Outgoing } from './outgoing.js';

/** One publish, from its call until its promise is settled. */
export class Publication {
  readonly confirmed: Promise<void>;
  /** A copy was sent and never answered, so it may have arrived. */
  inDoubt = false;
  /** The broker returned the copy that is in flight. */
  returned = false;
  /** It was in flight when the broker closed the channel. Sending it alone tells whether it was why. */
  suspect = false;
  /** Shutdown has waited for it as long as it may. */
  overdue = false;
  private readonly deadline: Deadline;
  private resolve!: () => void;
  private reject!: (error: Error) => void;

  constructor(
    readonly message: Outgoing,
    timeoutMs: number,
    onTimeout: (publication: Publication, timeoutMs: number) => void,
  ) {
    this.confirmed = new Promise((resolve, reject) => {
      this.resolve = resolve;
      this.reject = reject;
    });
    this.deadline = new Deadline(timeoutMs, () => onTimeout(this, timeoutMs));
  }

  succeed(): void {
    this.deadline.cancel();
    this.resolve();
  }

  fail(outcome: MqPublishError['outcome'], reason: string): void {
    this.deadline.cancel();
    const { message, inDoubt } = this;
    let text = `Cannot publish to ${describeTarget(message)}: ${reason}`;
    // The reason speaks of the last copy alone, and would read as if nothing had arrived.
    if (inDoubt && outcome !== 'unknown')
      text = `${text.replace(/\.$/, '')}. An earlier copy got no answer, and may have arrived.`;
    this.reject(new MqPublishError(text, inDoubt ? 'unknown' : outcome, message.properties.messageId ?? ''));
  }
}
