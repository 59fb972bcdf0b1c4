// Production runs on Debian 12 and loses everything. A fresh clone brings it back on Debian 13, from the same S3 objects.
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, describe, expect, test } from 'vitest';
import { makeFolder, removeFolder, writeFiles } from '../support/folders.js';
import { writeApp } from '../support/lab/app.js';
import { POSTGRES } from '../support/lab/debian.js';
import { labNeeds, until } from '../support/lab/index.js';
import { rehearsal } from '../support/lab/rehearsal.js';
import { s3Needs, startS3 } from '../support/lab/s3.js';
import { describeWith } from '../support/programs.js';

const NEVER = '*-02-29 03:00';

describeWith([...labNeeds, ...s3Needs], 'backups', () => {
  const objects = makeFolder();
  afterAll(() => removeFolder(objects));
  let s3;
  /** The rows that a snapshot must have at least. */
  let savedRows;

  function shop(infra) {
    const sql = (query, user = 'postgres') => infra.sh('db', `cd /; sudo -u ${user} psql -qAt shop`, { input: query });
    return {
      sql,
      redis: (command) => infra.sh('db', `REDISCLI_AUTH=redis-password redis-cli ${command}`),
      snapshots: async (name) => (await infra.succeed(['backup', 'list', name])).items,
      trouble: async () =>
        (await infra.fail(['status'])).errors.map(({ step, message }) => `${step}: ${message}`).join('\n'),
      apply(backups, password = 'first-password', exitCode = 0) {
        const postgres = {
          roles: { shop: { password }, reader: { password, acts_as: 'shop' } },
          databases: { shop: { owner: 'shop' } },
        };
        const db = {
          provider: 'container',
          storages: [{ name: 'data', size_gb: 10, mount_path: '/var/lib/postgresql' }],
          taskservs: [
            { name: 'postgres', vars: postgres },
            { name: 'redis', vars: { password: 'redis-password' } },
          ],
          clusters: ['site'],
        };
        const site = { package: 'systemd-app', vars: { folder: 'site', command: './start' } };
        writeApp(`${infra.folder}/site`, 'one');
        writeFiles(infra.folder, {
          'settings.yaml': {
            name: 'demo',
            servers: { db },
            clusters: { site },
            backups: { ...s3.settings, keep: { last: 2 }, schedule: NEVER, ...backups },
          },
        });
        return infra.fail(['apply', '--yes'], exitCode);
      },
    };
  }

  describe('in production', () => {
    const infra = rehearsal({}, { debian: 12 });
    const { sql, redis, snapshots, trouble, apply } = shop(infra);
    const saveNow = (exitCode = 0) => infra.fail(['backup', 'run', 'postgres'], exitCode);

    test('the timer saves data while it is being written', async () => {
      s3 = await startS3(infra.lab);
      await apply();
      expect((await infra.succeed(['status'])).backups).toContainEqual({
        id: 'backup/postgres/db',
        newest: null,
        reason: null,
      });
      await sql(`SET ROLE shop; CREATE TABLE orders (id serial PRIMARY KEY, note text); CREATE TABLE total AS SELECT 0 AS orders;
        CREATE TABLE bulk AS SELECT repeat(md5(n::text), 10) AS text FROM generate_series(1, 20000) n`);
      await redis('set cart full');
      await infra.sh('db', 'runuser -u app-site -- sh -c "mkdir ~/empty; echo picture >~/upload"');

      const order = "INSERT INTO orders (note) VALUES ('größe'); UPDATE total SET orders = orders + 1";
      await infra.sh(
        'db',
        `systemd-run --unit load --uid postgres --property RuntimeMaxSec=900 sh -c "while psql -qc \\"${order}\\" shop; do sleep 0.1; done"`,
      );
      savedRows = Number(await until('the load', async () => Number(await sql('SELECT count(*) FROM orders'))));
      await apply({ schedule: '*:*:0/10' });
      await until('a round of backups', async () => {
        const { exitCode, all } = await infra.start(['status']);
        return exitCode === 0 && !all.includes('The first backup is still to come');
      });
      await apply();
      await infra.sh(
        'db',
        'systemctl stop load; while systemctl is-active provisioning-backups | grep -q activating; do sleep 0.2; done',
      );
      expect((await infra.succeed(['backup', 'verify'])).all).toMatch(
        /shop: 3 tables, 20\d{3} rows[^]*1 keys read|1 keys read[^]*shop: 3 tables/,
      );
      const { stdout } = await s3.restic([
        'dump',
        '--tag',
        'infra=demo,taskserv=postgres,type=regular',
        'latest',
        '/dump.sql',
      ]);
      expect(stdout).toContain('CREATE ROLE shop;');
    });

    test.each([
      [
        'the dump is cut off',
        `cd /; sudo -u postgres psql -c "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'pg_dump'"`,
      ],
      ['the dump is killed', 'pkill -KILL -x pg_dumpall'],
      ['all of it is killed', 'systemctl kill --signal KILL provisioning-backups'],
    ])('a save leaves no snapshot if %s', async (_, cut) => {
      const before = await snapshots('postgres');
      // The dump has written the roles when it comes to wait for this lock.
      await infra.sh('db', `systemd-run --unit locker --uid postgres psql -c 'LOCK bulk; SELECT pg_sleep(600)' shop`);
      await until('the lock', () => sql(`SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'`));
      await infra.sh('db', 'systemctl start --no-block provisioning-backups');
      await until('the dump to wait', () => sql(`SELECT 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock'`));
      await infra.sh('db', cut);
      await until(
        'the save to end',
        async () => (await infra.attempt('db', 'pgrep -f "restic backup.*stdi[n]"')).failed,
      );
      await infra.sh('db', 'systemctl stop provisioning-backups');
      await sql(
        `SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = 'shop' AND pid <> pg_backend_pid()`,
      );
      await infra.sh('db', 'while systemctl is-active --quiet locker; do sleep 0.1; done; systemctl reset-failed');
      expect(await snapshots('postgres')).toEqual(before);
      expect(await trouble()).toContain('backup/postgres/db: failed');
    });

    test('the lock that the kill has left is removed, and old snapshots go', async () => {
      expect((await s3.restic(['list', 'locks', '--no-lock', '--quiet'])).stdout).not.toBe('');
      await saveNow();
      await saveNow();
      expect(await snapshots('postgres')).toHaveLength(2);
      expect((await s3.restic(['list', 'locks', '--no-lock', '--quiet'])).stdout).toBe('');
    });

    test('the timer tries a failed save again, and another infra cannot take the timer', async () => {
      // The pause before the second try only takes away what made the first fail.
      const script = `cd -P /var/lib/provisioning-backups; mkdir /tmp/quick
        printf '#!/bin/sh\\n[ "$1" = 600 ] && exec systemctl start redis-server; exec /bin/sleep "$@"' >/tmp/quick/sleep
        chmod +x /tmp/quick/sleep; systemctl stop redis-server
        PATH=/tmp/quick:$PATH TRIGGER_UNIT=timer BACKUP_COMMAND=timer sh lib/agent.sh 2>&1`;
      expect(await infra.sh('db', script)).toMatch(/saves redis failed[^]*Saved redis/);
      const other = 'ln -s /var/lib/provisioning/other/db/cluster.backups/files.1 /var/lib/provisioning-backups';
      await infra.sh('db', `mkdir -p ${other.split(' ')[2]}; mv /var/lib/provisioning-backups /tmp/link; ${other}`);
      expect((await apply({ max_age: '2h' }, undefined, 1)).all).toContain('Another infra backs up this machine');
      await infra.sh('db', 'mv -T /tmp/link /var/lib/provisioning-backups');
    });

    test('a dead repository fails a save and an apply, and status says so', async () => {
      await s3.download(objects);
      await s3.stop();
      expect((await saveNow(1)).errors[0].message).toContain('the repository cannot be opened');
      expect(await trouble()).toMatch(/backup\/postgres\/db: failed .* the repository cannot be opened/);
      expect((await apply({ max_age: '3h' }, undefined, 1)).errors).toMatchObject([{ step: 'cluster/backups/db' }]);
      await infra.expectCleanDestroy();
    });
  });

  describe('from a fresh clone, with a newer PostgreSQL', () => {
    const infra = rehearsal({}, { debian: 13 });
    const { sql, redis, snapshots, trouble, apply } = shop(infra);
    const isWhole = async () =>
      (await sql(
        `SELECT count(*) >= ${savedRows} AND count(*) = (TABLE total) AND min(note) = 'größe' FROM orders`,
      )) === 't';

    test('the empty server is saved apart, and two commands bring all data back', async () => {
      s3 = await startS3(infra.lab);
      await s3.upload(objects);
      await apply({}, 'second-password');
      const regular = await snapshots('postgres');
      const round = 'systemctl start provisioning-backups || systemctl stop provisioning-backups';
      await infra.sh('db', `${round}; ${round}`);
      expect((await snapshots('postgres')).filter(({ type }) => type === 'regular')).toEqual(regular);
      expect(await trouble()).toContain('postgres is new on db');

      await infra.succeed(['backup', 'restore', '--yes']);
      expect(await sql('SHOW server_version')).toMatch(new RegExp(`^${POSTGRES[infra.lab.debian]}\\.`));
      expect(await isWhole()).toBe(true);
      expect(
        await infra.sh(
          'db',
          `PGPASSWORD=second-password psql -h "$(hostname -I | cut -d' ' -f1)" -U reader -Atc 'SELECT count(*) FROM bulk' shop`,
        ),
      ).toBe('20000');
      expect(await redis('get cart')).toBe('full');
      expect(await infra.sh('db', 'cd /var/lib/app-site; stat -c "%U %n" *; cat upload; curl -s localhost')).toBe(
        'app-site empty\napp-site upload\npicture\none',
      );
      await infra.succeed(['status', '--exit-code']);
    });

    test('a restore that is killed, with its server, can be run again', async () => {
      await sql('DELETE FROM orders');
      const running = infra.start(['backup', 'restore', 'postgres', '--yes']);
      await until(
        'the load to begin',
        async () => !(await infra.attempt('db', 'ls /var/lib/postgresql/*/restoring/postmaster.pid')).failed,
      );
      await sleep(100);
      running.kill('SIGKILL');
      await infra.powerCycle('db');
      expect((await infra.fail(['backup', 'run', 'postgres'])).all).toContain('a restore of postgres did not finish');
      await infra.succeed(['backup', 'restore', 'postgres', '--yes']);
      expect(await isWhole()).toBe(true);
    });

    test('a full disk fails a save or a restore, and live data stays', async () => {
      // The lab mounts these, since the server itself may not.
      const { stdout: pid } = await infra.lab.run('sh', [
        '-c',
        'podman inspect --format {{.State.Pid}} $(podman ps --quiet)',
      ]);
      const mountSmall = (path, options) =>
        infra.lab.run('nsenter', [
          '--target',
          pid,
          '--mount',
          '--root',
          'sh',
          '-ec',
          `mkdir -p ${path}; mount -t tmpfs -o ${options} small ${path}; head -c 99999999 /dev/zero >${path}/filler || true`,
        ]);
      await mountSmall('/small', 'size=64k');
      await apply({ scratch: '/small' }, 'second-password');
      await redis('set cart newer');
      const before = await snapshots('redis');
      expect((await infra.fail(['backup', 'run', 'redis'])).all).toMatch(/No space left|disk is full/i);
      expect((await infra.fail(['backup', 'restore', 'redis', '--yes'])).all).toMatch(
        /nothing was changed.*(No space left|disk is full)/i,
      );
      expect([await snapshots('redis'), await redis('get cart')]).toEqual([before, 'newer']);
      expect(await trouble()).toContain('backup/redis/db: failed');
      // A stream needs no room.
      await infra.succeed(['backup', 'run', 'postgres']);
      await s3.stop();
    });
  });
});
