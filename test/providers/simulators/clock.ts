/** Jumps to the next wake-up whenever everybody sleeps, so that minutes of waiting take no time. */
export class VirtualClock {
  time = Date.now();
  sleepers = [];
  requestsUnderWay = 0;
  isScheduled = false;

  now = () => this.time;

  sleep(milliseconds, signal) {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const abort = () => {
        this.sleepers = this.sleepers.filter((each) => each !== sleeper);
        reject(signal.reason);
      };
      const sleeper = { at: this.time + milliseconds, wake: () => resolve(signal.removeEventListener('abort', abort)) };
      signal.addEventListener('abort', abort);
      this.sleepers.push(sleeper);
      this.advance();
    });
  }

  async within(_milliseconds, signal, request) {
    this.requestsUnderWay++;
    try {
      return await request(signal);
    } finally {
      this.requestsUnderWay--;
      this.advance();
    }
  }

  /** For a simulator that holds a request back: time passes for the others meanwhile. */
  async outside(waiting) {
    this.requestsUnderWay--;
    this.advance();
    await waiting;
    this.requestsUnderWay++;
  }

  advance() {
    if (this.isScheduled) return;
    this.isScheduled = true;
    setImmediate(() => {
      this.isScheduled = false;
      if (this.requestsUnderWay > 0 || this.sleepers.length === 0) return;
      this.time = Math.max(this.time, Math.min(...this.sleepers.map(({ at }) => at)));
      const due = this.sleepers.filter(({ at }) => at <= this.time);
      this.sleepers = this.sleepers.filter(({ at }) => at > this.time);
      for (const { wake } of due) wake();
      this.advance();
    });
  }
}
