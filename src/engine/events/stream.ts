import type { ProvisioningError } from '../../base/errors/error.js';
import type { Step, StepResult } from '../graph/step.js';
import { maskError } from '../../config/secrets/mask-error.js';
import { Masker } from '../../config/secrets/masker.js';
import type { Event, Subscriber } from './event.js';
import { LastLines } from './lines.js';

interface Output {
  masking: ReturnType<Masker['stream']>;
  last: LastLines;
}

/** The one way from the engine to everything that is shown or stored, and so the one place that masks. */
export class EventStream {
  private readonly subscribers = new Set<Subscriber>();
  private readonly outputs = new Map<string, Output>();
  private readonly warned = new Set<string>();
  private subscriberFailure: { error: unknown } | undefined;

  constructor(readonly masker = new Masker()) {}

  /** Returns the way to unsubscribe. */
  subscribe(subscriber: Subscriber): () => void {
    this.subscribers.add(subscriber);
    return () => this.subscribers.delete(subscriber);
  }

  warn(message: string): void {
    if (!this.warned.has(message)) this.emit({ type: 'warning', message: this.masker.text(message) });
    this.warned.add(message);
  }

  /** For the graphs that the step `outer` expands into. Those that act show here, with their ids below its own. */
  nested(outer: string, onResult: (result: StepResult) => void): EventStream {
    const inner = new EventStream(this.masker);
    let acts = false;
    inner.subscribe((event) => {
      if (event.type === 'warning') this.warn(event.message);
      if (event.type === 'graph') acts = event.acts;
      if (acts && 'id' in event) this.emit({ ...event, id: `${outer}/${event.id}` });
      if (!acts || event.type !== 'result') return;
      const { id, cause, info, status } = event.result;
      if (info?.quiet && status !== 'failed') return;
      const result = { ...event.result, id: `${outer}/${id}`, cause: cause && `${outer}/${cause}` };
      onResult(result);
      this.emit({ type: 'result', result });
    });
    return inner;
  }

  beginGraph(steps: Pick<Step, 'id' | 'info'>[], acts: boolean): void {
    this.emit({ type: 'graph', acts, steps: steps.flatMap(({ id, info }) => (info ? [{ id, info }] : [])) });
    this.throwSubscriberFailure();
  }

  /** If a subscriber has thrown, the steps have still run to their end. Its error is thrown from here. */
  endGraph(): void {
    this.emit({ type: 'graph-end' });
    this.throwSubscriberFailure();
  }

  progress(id: string, message: string): void {
    this.emit({ type: 'progress', id, message: this.masker.text(message) });
  }

  maskError(error: ProvisioningError): ProvisioningError {
    return maskError(error, this.masker);
  }

  output(id: string, raw: Buffer): void {
    const output = this.outputs.get(id) ?? { masking: this.masker.stream(), last: new LastLines() };
    this.outputs.set(id, output);
    this.pass(id, output, output.masking.write(raw));
  }

  private pass(id: string, output: Output, bytes: Buffer): void {
    if (bytes.length === 0) return;
    output.last.add(bytes);
    this.emit({ type: 'output', id, bytes });
  }

  /** Announces a step's result, and returns it masked. */
  finish(result: StepResult): StepResult {
    const output = this.outputs.get(result.id);
    if (output) this.pass(result.id, output, output.masking.end());
    this.outputs.delete(result.id);
    const { reason, diff, error } = result;
    const masked = error && this.maskError(error);
    // A spread with further keys would take twice the memory, for each step of a large fleet.
    const shown = Object.assign({}, result, {
      reason: reason && this.masker.text(reason),
      diff: diff && this.masker.text(diff),
      error: masked && output ? masked.with({ details: [...masked.details, ...output.last.lines()] }) : masked,
    });
    if (result.info) this.emit({ type: 'result', result: shown });
    return shown;
  }

  /** Keeps a subscriber's error for later. Events come from timers and sockets, where it would end the process. */
  private emit(event: Event): void {
    for (const subscriber of this.subscribers) {
      try {
        subscriber(event);
      } catch (error) {
        this.subscriberFailure ??= { error };
      }
    }
  }

  private throwSubscriberFailure(): void {
    if (this.subscriberFailure) throw this.subscriberFailure.error;
  }
}
