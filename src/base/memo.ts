/** Computes each key's value once. Concurrent callers share a promise. An error or a rejected promise is not cached. */
export class Memo<Value = unknown> {
  private readonly values = new Map<string, Value>();

  get<Result extends Value>(key: string, compute: () => Result): Result {
    if (this.values.has(key)) return this.values.get(key) as Result;
    const value = compute();
    this.values.set(key, value);
    if (value instanceof Promise) {
      value.catch(() => {
        if (this.values.get(key) === value) this.values.delete(key);
      });
    }
    return value;
  }

  has(key: string): boolean {
    return this.values.has(key);
  }

  forget(key: string): void {
    this.values.delete(key);
  }

  clear(): void {
    this.values.clear();
  }
}

/** A function that calls `compute` once for each object, and remembers the result for as long as that object lives. */
export function oncePerObject<Key extends object, Result>(compute: (key: Key) => Result): (key: Key) => Result {
  const results = new WeakMap<Key, Result>();
  return (key) => {
    if (!results.has(key)) results.set(key, compute(key));
    return results.get(key) as Result;
  };
}
