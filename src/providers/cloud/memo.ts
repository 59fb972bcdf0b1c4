/** Does each job once, also for callers that come while it runs. A failure is not remembered. */
export class Memo {
  private readonly results = new Map<string, Promise<unknown>>();

  get<Result>(key: string, job: () => Promise<Result>): Promise<Result> {
    const known = this.results.get(key) as Promise<Result> | undefined;
    if (known) return known;
    const result = job();
    this.results.set(key, result);
    result.catch(() => this.results.get(key) === result && this.results.delete(key));
    return result;
  }

  has(key: string): boolean {
    return this.results.has(key);
  }

  clear(): void {
    this.results.clear();
  }
}

/** Runs jobs one after the other. */
export class Queue {
  private last: Promise<unknown> = Promise.resolve();

  add<Result>(job: () => Promise<Result>): Promise<Result> {
    const result = this.last.then(job);
    this.last = result.catch(() => undefined);
    return result;
  }
}
