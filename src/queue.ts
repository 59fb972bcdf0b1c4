/** Runs jobs one after the other. */
export class Queue {
  private last: Promise<unknown> = Promise.resolve();

  add<Result>(job: () => Promise<Result>): Promise<Result> {
    const result = this.last.then(job);
    this.last = result.catch(() => undefined);
    return result;
  }
}
