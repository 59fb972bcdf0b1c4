export const QUANTITY_RULE = 'a quantity, such as 2, 250m or 512Mi';

const QUANTITY = /^([+-]?(?:\d+(?:\.\d*)?|\.\d+))(?:([KMGTPE])i|([numkMGTPE])|[eE]([+-]?\d+))?$/;
const EXPONENTS: Record<string, number> = { n: -9, u: -6, m: -3, k: 3, M: 6, G: 9, T: 12, P: 15, E: 18 };

/** The amount in whole units, such as cores or bytes. */
export function parseQuantity(text: string): number | undefined {
  const [, digits, binary, decimal, exponent] = QUANTITY.exec(text) ?? [];
  if (digits === undefined) return undefined;
  // Parse a decimal suffix as an exponent, so that 700m equals 0.7 exactly.
  const amount = binary
    ? Number(digits) * 1024 ** ('KMGTPE'.indexOf(binary) + 1)
    : Number(`${digits}e${exponent ?? EXPONENTS[decimal ?? ''] ?? 0}`);
  return Number.isFinite(amount) ? amount : undefined;
}
