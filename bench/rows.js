// A row is [what, measured, target, whether it holds]. One for comparison has no target.

export const time = ({ seconds }) => `${seconds.toFixed(2)} s`;

export function ratioRow(what, ours, base, baseName, most) {
  const ratio = ours.seconds / base.seconds;
  return [what, `${time(ours)}, ${ratio.toFixed(2)} × ${baseName} (${time(base)})`, `${most} ×`, ratio <= most];
}

export const limitRow = (what, value, most, unit = '') => [
  what,
  `${Math.round(value)}${unit}`,
  `${most}${unit}`,
  value <= most,
];

/** Compares time, memory and bytes with those of a tenth of the size. */
export function tenthRow(what, whole, tenth) {
  const ratios = ['seconds', 'megabytes', 'bytes'].map((key) => whole[key] / tenth[key]);
  const [slower, larger, longer] = ratios.map((ratio) => ratio.toFixed(1));
  const measured = `${time(whole)}; ${slower} × the time, ${larger} × the memory and ${longer} × the bytes of a tenth`;
  return [what, measured, '11 ×', Math.max(...ratios) <= 11];
}
