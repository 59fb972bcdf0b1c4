/** Computes each key's value once. A failure, thrown or promised, is not kept. */
export class Memo<Value> {
  private readonly values = new Map<string, Value>();

  get(key: string, compute: () => Value): Value {
    if (this.values.has(key)) return this.values.get(key) as Value;
    const value = compute();
    this.values.set(key, value);
    if (value instanceof Promise) value.catch(() => this.values.delete(key));
    return value;
  }

  forget(key: string): void {
    this.values.delete(key);
  }
}
