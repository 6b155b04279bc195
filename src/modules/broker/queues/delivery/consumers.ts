import assert from 'node:assert';
import type { Subscriber } from '../queue-handle.js';
import { Place, Rotation } from './rotation.js';

/** How a queue with a single active consumer picks that one. */
export interface SingleActiveRule {
  /** The consumer with the highest priority is the active one. If this is false, the earliest is. */
  readonly byPriority: boolean;
  holdsMessages(subscriber: Subscriber): boolean;
}

/** Chooses who gets the next message: the highest priority that has room, and within it by turns. */
export class Consumers {
  private readonly places = new Map<Subscriber, Place<Subscriber>>();
  /** One that had no room sleeps, and gets no turn until `wake`. */
  private readonly awake = new Rotation<Subscriber>();
  /** In a queue with a single active consumer, this has all of them in the order in which they would take over. */
  private succession:
    { order: Rotation<Subscriber>; places: Map<Subscriber, Place<Subscriber>> } | undefined = undefined;
  private exclusive: Subscriber | undefined = undefined;
  /** Each of these holds a suspected poison message, and gets nothing else until it has settled that. */
  private isolated: Set<Subscriber> | undefined = undefined;
  /** The only consumer, while it is awake. Most queues have one, and need not look through the rotation. */
  private sole: Subscriber | undefined = undefined;
  private active: Subscriber | undefined = undefined;
  /** This consumer outranks the active one, and takes over when that has settled all it holds. Until then nobody is served. */
  private successor: Subscriber | undefined = undefined;
  private pacedCount = 0;
  private isLimited = false;

  constructor(private readonly singleActive: SingleActiveRule | undefined) {}

  get count(): number {
    return this.places.size;
  }

  /** Some consumer wants rates spread evenly over their windows. */
  get wantPace(): boolean {
    return this.pacedCount > 0;
  }

  /** Under a limit, a delivery that waited with its consumer would start late, or keep a place from an idle one. */
  setLimited(isLimited: boolean): void {
    const isLifted = this.isLimited && !isLimited;
    this.isLimited = isLimited;
    if (isLifted) for (const subscriber of this.places.keys()) this.wake(subscriber);
  }

  admits({ options }: Subscriber): boolean {
    return this.count === 0 || !(options.exclusive || this.exclusive);
  }

  add(subscriber: Subscriber): void {
    const { priority, exclusive } = subscriber.options;
    this.places.set(subscriber, new Place(subscriber, priority));
    if (exclusive) this.exclusive = subscriber;
    if (subscriber.options.isPaced) this.pacedCount++;
    this.sole = undefined;
    if (!this.singleActive) return;
    const place = new Place(subscriber, this.singleActive.byPriority ? priority : 0);
    this.succession ??= { order: new Rotation(), places: new Map() };
    this.succession.order.add(place);
    this.succession.places.set(subscriber, place);
    this.active ??= subscriber;
    if (this.outranks(subscriber, this.successor ?? this.active)) this.successor = subscriber;
  }

  remove(subscriber: Subscriber): boolean {
    const place = this.places.get(subscriber);
    if (!place) return false;
    this.awake.remove(place);
    this.places.delete(subscriber);
    if (subscriber.options.isPaced) this.pacedCount--;
    this.succession?.order.remove(this.succession.places.get(subscriber)!);
    this.succession?.places.delete(subscriber);
    if (this.exclusive === subscriber) this.exclusive = undefined;
    this.sole = undefined;
    if (this.active === subscriber || this.successor === subscriber) this.elect();
    return true;
  }

  wake(subscriber: Subscriber): void {
    if (subscriber === this.sole) return;
    if (this.successor && !this.singleActive!.holdsMessages(this.active!)) this.activate(this.successor);
    const place = this.places.get(subscriber);
    if (!place || place.level) return;
    if (this.singleActive && subscriber !== this.active) return;
    this.awake.add(place);
    if (this.places.size === 1) this.sole = subscriber;
  }

  isolate(subscriber: Subscriber): void {
    (this.isolated ??= new Set()).add(subscriber);
    subscriber.setIsolated(true);
  }

  /** Lets a consumer have other messages again, and says whether it was isolated. */
  endIsolation(subscriber: Subscriber): boolean {
    if (!this.isolated?.delete(subscriber)) return false;
    subscriber.setIsolated(false);
    return true;
  }

  /** Ends every consumer, because the queue is gone. */
  close(): void {
    for (const subscriber of this.isolated ?? []) this.endIsolation(subscriber);
    for (const subscriber of this.places.keys()) {
      this.remove(subscriber);
      subscriber.cancelled();
    }
  }

  /** Who is next, without using up the turn. */
  peek(): Subscriber | undefined {
    if (this.sole && this.hasRoom(this.sole)) return this.sole;
    for (let place; (place = this.awake.first); this.awake.remove(place)) {
      if (this.hasRoom(place.member)) return place.member;
      this.sole = undefined;
    }
    return undefined;
  }

  /** The next consumer that can take a suspected poison message. */
  peekIdle(): Subscriber | undefined {
    for (const subscriber of this.awake.members())
      if (this.hasRoom(subscriber) && subscriber.readyForIsolation()) return subscriber;
    return undefined;
  }

  endTurn(subscriber: Subscriber): void {
    if (!this.sole) this.awake.endTurn(this.places.get(subscriber)!);
  }

  checkInvariants(): void {
    const awake = [...this.awake.members()];
    const marked = [...this.places.values()].filter(({ level }) => level).length;
    assert(
      awake.length === marked && awake.every((each) => this.places.get(each)?.level),
      'the rotation of consumers is wrong',
    );
    if (this.sole)
      assert(this.count === 1 && awake[0] === this.sole, 'the only consumer is not the only one');
    if (this.singleActive && this.count > 0) assert(this.places.has(this.active!), 'no consumer is active');
  }

  private outranks(one: Subscriber, other: Subscriber): boolean {
    return this.singleActive!.byPriority && one.options.priority > other.options.priority;
  }

  private elect(): void {
    const staying = this.places.has(this.active!) ? this.active : undefined;
    const first = this.succession!.order.first?.member;
    const best = staying && !this.outranks(first!, staying) ? staying : first;
    if (staying && best !== staying) this.successor = best;
    else this.activate(best);
  }

  private activate(subscriber: Subscriber | undefined): void {
    this.active = subscriber;
    this.successor = undefined;
    if (subscriber) this.wake(subscriber);
  }

  private hasRoom(subscriber: Subscriber): boolean {
    if (this.singleActive && (this.successor || subscriber !== this.active)) return false;
    if (this.isLimited && (subscriber.unsettledCount ?? 0) >= (subscriber.options.concurrency ?? Infinity))
      return false;
    return subscriber.ready() && !this.isolated?.has(subscriber);
  }
}
