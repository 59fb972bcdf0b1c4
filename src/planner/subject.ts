import type { Unit } from '../engine/unit.js';
import type { Problems } from '../base/errors/problems.js';
import type { Reference } from '../config/references/deferred.js';
import type { Context } from './context.js';

/** A kind of thing that an infra has, such as its servers or its bundles. `plan`, `apply` and `destroy` ask each for units. */
export interface Subject {
  /** The units for what the settings list. `destroy` does not ask for them. */
  wanted(): Unit[] | Promise<Unit[]>;
  /** The units that remove what is marked absent. For `destroy`, they remove everything that the infra owns. */
  absent(): Unit[] | Promise<Unit[]>;
  /** The units that remove what has left the settings. They run with --prune, and are otherwise only reported. */
  leftOver(): Unit[] | Promise<Unit[]>;
  /** True if it changes nothing outside the infra's servers in a rehearsal. Otherwise a rehearsal leaves it out. */
  canRehearse?: boolean;
  /** For `validate`: by unit id, the references whose values an offline check did not have. */
  unknown?: [id: string, references: Reference[]][];
}

export interface SubjectRequest {
  isDestroy: boolean;
  prune: boolean;
  /** Where mistakes in the settings go. They are reported together, before anything uses the network. */
  problems: Problems;
}

/**
 * Checks the subject's settings, with no network. Undefined only where nothing of it can be left over either.
 * The subject's methods are called later. They read from the network only inside `context.driver.look`.
 */
export type OpenSubject = (
  context: Context,
  request: SubjectRequest,
) => Subject | undefined | Promise<Subject | undefined>;
