// Limits on how many of its servers a taskserv changes at once.
import { Memo } from '../base/memo.js';
import type { Install } from '../config/settings/infra.js';
import type { Claim } from '../engine/graph/step.js';
import { readInstall, type Workspace } from '../hosts/workspace.js';
import { Budget } from './budget.js';
import { shareOf } from './rules.js';
import { capacityOf, type Share } from './shares.js';

interface Taskserv {
  budget: Budget;
  installs: Install[];
  assessed?: Promise<unknown>;
}

export class TaskservBudgets {
  private readonly taskservs = new Memo<Taskserv>();

  constructor(
    private readonly workspace: Workspace,
    private readonly flag: Share | undefined,
  ) {}

  budgetOf(name: string): Budget {
    return this.named(name).budget;
  }

  claim(install: Install, stepId: string): Claim {
    const { budget, installs } = this.named(install.name);
    const capacity = capacityOf(shareOf(install, this.flag) ?? '100%', installs.length);
    return budget.change(stepId, install.server.hostname, capacity);
  }

  /** A server on which an earlier change of this taskserv failed counts as unavailable until it is repaired. */
  assess(name: string): Promise<unknown> {
    const taskserv = this.named(name);
    const assess = async (install: Install): Promise<void> => {
      if (install.server.maintenance) return;
      const record = (await readInstall(this.workspace, install).catch(() => undefined))?.record;
      if (record?.installed && record.state !== 'done')
        taskserv.budget.markDown(install.server.hostname, 'has an unfinished change');
    };
    return (taskserv.assessed ??= Promise.all(taskserv.installs.map(assess)));
  }

  private named(name: string): Taskserv {
    return this.taskservs.get(name, () => {
      const all = [...this.workspace.infra.installs.values()];
      const installs = all.filter((each) => each.kind === 'taskserv' && each.name === name && !each.absent);
      return { budget: new Budget(`the taskserv ${name}`), installs };
    });
  }
}
