/** Whoever runs the command. The engine speaks to them through this alone, so that only `cli` prints. */
export interface Operator {
  warn(message: string): void;
  /** Asks without echo. Undefined where there is no terminal. */
  askSecret(question: string): Promise<string | undefined>;
  /** Keeps a value out of everything that is shown or stored from now on. */
  mask(secret: string): void;
}
