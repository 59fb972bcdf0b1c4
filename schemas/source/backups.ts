import Type, { type Static } from 'typebox';
import { closed, duration, mapOf, matching, optional, text } from './definitions.js';

const absolutePath = (description: string): Type.TString =>
  matching('^(/(?!\\.\\.?(/|$))[^/\\x00-\\x1f]+)+/?$', 'an absolute path below /, with no . or .. in it', description);

const kept = (period: string): Type.TInteger =>
  Type.Integer({ minimum: 1, description: `The last snapshot of this many ${period} that have one` });

export const backups = closed(
  {
    repository: matching(
      '^(/|[a-z][a-z0-9]*:).',
      'an absolute path, or a restic repository such as s3:https://s3.example.com/bucket',
      'Any restic repository. It is made if there is none',
    ),
    password: Type.String({
      minLength: 1,
      description: 'What it is encrypted with. Without it, no backup can be read',
    }),
    ...optional({
      env: mapOf(Type.String(), 'More variables for restic, such as AWS_ACCESS_KEY_ID'),
      schedule: matching(
        '^(?=[\\w *:,./~+-]+$)((minutely|hourly|daily|weekly|monthly|quarterly|yearly)\\b|.*\\d.*[:-]|.*[:-].*\\d|([Mm]on|[Tt]ue|[Ww]ed|[Tt]hu|[Ff]ri|[Ss]at|[Ss]un))(?!.* \\* \\*)',
        'a systemd calendar expression, such as hourly, "*:0/15" or "Mon..Fri 03:00"',
        'A systemd calendar expression. Default: daily',
      ),
      keep: closed(
        optional({
          last: Type.Integer({ minimum: 1, description: 'This many of the newest snapshots' }),
          hourly: kept('hours'),
          daily: kept('days'),
          weekly: kept('weeks'),
          monthly: kept('months'),
          yearly: kept('years'),
        }),
        'Which snapshots stay. Default: all',
      ),
      max_age: duration('An older backup is trouble in `status`. The default follows from the schedule'),
      ping: text("A URL that is requested after each success, for a dead man's switch"),
      scratch: absolutePath(
        'A folder on the servers for copies while they are saved or restored. Default: in `state_dir`',
      ),
    }),
  },
  'Scheduled, encrypted backups of every package that can save its data',
);

export const entryBackup = Type.Unsafe<boolean | { paths?: string[] }>({
  ...closed(
    optional({
      paths: Type.Array(absolutePath('A file or folder'), { description: 'Further files and folders to save' }),
    }),
    'False leaves it out of the backups',
  ),
  type: ['boolean', 'object'],
});

export type BackupSettings = Static<typeof backups>;
