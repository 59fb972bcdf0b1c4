// The zone, plans and images that a QEMU server can have.
import type { AccountSettings } from '../../schemas/source/account.js';
import type { Objection } from '../../src/providers/provider.js';
import { PINNED_IMAGES } from './pinned-images.js';

export const ZONE = 'local';
/** The least that a Kubernetes control plane accepts. */
export const DEFAULT_PLAN = '2cpu-2gb';
export const DEFAULT_RANGE = '10.213.0.0/24';

const PLAN = /^([1-9]\d{0,2})cpu-([1-9]\d{0,3})(gb|mb)/;

/** Undefined unless it reads like 2cpu-4gb or 1cpu-512mb. */
export function parsePlan(plan: string): { cpus: number; memoryMb: number } | undefined {
  const [whole, cpus, amount, unit] = PLAN.exec(plan) ?? [];
  if (whole !== plan) return undefined;
  return { cpus: Number(cpus), memoryMb: Number(amount) * (unit === 'gb' ? 1024 : 1) };
}

export function planObjections(plan: string | undefined): Objection[] {
  if (plan === undefined || parsePlan(plan)) return [];
  const [start] = PLAN.exec(plan) ?? [];
  const hint = start ? `Did you mean "${start}"?` : 'Write it like 2cpu-4gb or 1cpu-512mb.';
  return [{ key: 'plan', message: `There is no plan "${plan}" at QEMU`, hint }];
}

export const isPath = (image: string): boolean => /\/|\.(qcow2|img|raw)$/.test(image);

export const imageNames = ({ images }: AccountSettings): string[] => Object.keys({ ...PINNED_IMAGES, ...images });
