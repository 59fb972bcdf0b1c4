import { kept } from '#validators';

export const isKept = kept.validate;
