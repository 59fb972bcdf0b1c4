import { join } from 'node:path';
import { ProvisioningError } from '../base/errors/error.js';
import { positionOf } from '../config/yaml/tree.js';
import type { Machine } from '../providers/provider.js';
import type { Values } from '../render/values.js';
import type { Infra, Server } from '../config/settings/infra.js';
import type { HostKeyPolicy, SshTarget } from '../remote/ssh/types.js';
import { resolvePath } from '../base/text/path.js';
import type { Fleet } from './fleet.js';

export type IpType = 'public' | 'private';

/** Works out where and as whom to log in to each server. */
export class Targets {
  constructor(
    private readonly infra: Infra,
    private readonly values: Values,
    private readonly fleet: Fleet,
    private readonly iptype: IpType | undefined,
  ) {}

  /** The user, keys and host key policy, without an address. It also works for a server that does not exist yet. */
  async login(server: Server): Promise<SshTarget> {
    const ssh = (await this.values.setting(server, 'ssh', this.fleet.facts)) ?? {};
    const { PROVISIONING_SSH_USER: user, PROVISIONING_SSH_KEY: key } = process.env;
    let keyText = ssh.private_key;
    let keyFile = ssh.key && resolvePath(this.infra.folder, ssh.key);
    if (key?.includes('PRIVATE KEY')) {
      keyText = key;
    } else if (key) {
      keyText = undefined;
      keyFile = resolvePath('.', key);
    }
    this.values.markSecret([keyText, ssh.passphrase]);
    return {
      name: server.hostname,
      host: server.hostname,
      port: ssh.port,
      user: user || ssh.user,
      keyFile: keyText === undefined ? keyFile : undefined,
      keyText,
      passphrase: ssh.passphrase,
      transport: ssh.transport,
      direct: this.infra.isRehearsal,
      hostKeys: {
        expected: ssh.host_key === undefined ? [] : [ssh.host_key],
        store: join(this.infra.folder, 'known_hosts'),
        strict: ssh.host_key_checking === 'strict',
        acceptHint: (fingerprint) =>
          ssh.host_key === undefined
            ? `If that is the server's key, accept it: provisioning server trust ${server.hostname} ${fingerprint}`
            : `If that is the server's key, set ssh.host_key to ${fingerprint}`,
      },
    };
  }

  /** `through` lists the servers for which this one is being looked up as a bastion. */
  async of(server: Server, through: Server[] = []): Promise<SshTarget> {
    await this.fleet.observe([server]);
    const machine = this.requireRunning(server);
    const login = await this.login(server);
    const target = {
      ...login,
      defaultUser: machine.defaultUser,
      hostKeys: this.hostKeys(server, machine, login.hostKeys),
    };
    const { endpoint } = machine;
    if (endpoint?.keyFile)
      return { name: server.hostname, ...endpoint, selfContained: true, hostKeys: target.hostKeys };
    if (endpoint) return { ...target, host: endpoint.host, port: endpoint.port };

    const bastion = await this.bastion(server, login, through);
    const iptype = through.length > 0 ? 'public' : this.iptype;
    const host = await this.address(server, machine, bastion !== undefined, iptype);
    if (host !== undefined) return { ...target, host, bastion };
    const isStatic = !server.account.type.traits.ownsServers;
    if (isStatic && !this.iptype) {
      const { isAlias } = await import('../remote/ssh/alias.js');
      if (await isAlias(target)) return { ...target, bastion };
    }
    const kind = this.iptype ?? 'public';
    let hint = `Set network_${kind}_ip${isStatic ? ', or give it a HostName in ~/.ssh/config' : ''}.`;
    if (kind === 'public' && machine.privateIp)
      hint = 'Reach its private address with --iptype private, or through ssh.bastion.';
    const position = positionOf(server.settings, 'hostname');
    throw new ProvisioningError('no_address', `${server.hostname} has no ${kind} address`, { position, hint });
  }

  private requireRunning(server: Server): Machine {
    const machine = this.fleet.machineOf(server);
    const { hostname } = server;
    if (!machine || machine.unfinished) {
      const message = `${hostname} ${machine ? 'is only half made' : 'does not exist'}`;
      throw new ProvisioningError('server_missing', message, { hint: '"provisioning server create" makes it.' });
    }
    if (machine.state !== 'stopped') return machine;
    throw new ProvisioningError('server_stopped', `${hostname} is stopped`, {
      hint: `"provisioning server start ${hostname}" starts it.`,
    });
  }

  private async address(
    server: Server,
    machine: Machine,
    isBehindBastion: boolean,
    iptype?: IpType,
  ): Promise<string | undefined> {
    const prefersPrivate = iptype === 'private' || (isBehindBastion && this.iptype !== 'public');
    let address = prefersPrivate ? machine.privateIp : machine.publicIp;
    if (iptype !== 'private') address ??= machine.publicIp;
    if (address !== undefined || server.account.type.traits.ownsServers) return address;
    // Read a static server's setting again. If it is a reference that cannot be resolved, that error is the clearer one.
    return this.values.setting(server, prefersPrivate ? 'network_private_ip' : 'network_public_ip');
  }

  private hostKeys(server: Server, machine: Machine, written: HostKeyPolicy): HostKeyPolicy {
    if (!server.account.type.traits.ownsServers) {
      const { renamed_from: formerName } = server.settings;
      return typeof formerName === 'string' ? { ...written, formerName } : written;
    }
    const pinned = [machine.marks.hostKey, machine.marks.firstHostKey].filter((each) => each !== undefined);
    return {
      ...written,
      expected: [written.expected, pinned, machine.hostKeys ?? []].find((keys) => keys.length > 0) ?? [],
      store: (hostKey) => this.fleet.accountOf(server).mark(machine, { hostKey }),
    };
  }

  private async bastion(server: Server, login: SshTarget, through: Server[]): Promise<SshTarget | undefined> {
    const name = (await this.values.setting(server, 'ssh', this.fleet.facts))?.bastion;
    // A server is never its own bastion, although `defaults_servers` gives the setting to the bastion too.
    if (!name || name === server.hostname) return undefined;
    const own = this.infra.servers.get(name);
    const position = positionOf(server.settings.ssh, 'bastion');
    if (own && through.includes(own)) {
      const path = [...through, server, own].map(({ hostname }) => hostname).join(' → ');
      throw new ProvisioningError('cycle', `the bastions form a circle: ${path}`, { position });
    }
    if (own) return this.of(own, [...through, server]);
    // A rehearsal never uses an outside bastion: behind it, the same private address is the real server's.
    if (this.infra.isRehearsal) return undefined;
    const [, user, bracketed, plain, port] =
      /^(?:([^@\s]+)@)?(?:\[([\w:.%]+)\]|(\w[\w.-]*))(?::(\d+))?$/.exec(name) ?? [];
    const host = bracketed ?? plain;
    if (host === undefined) {
      throw new ProvisioningError('invalid_value', `the bastion "${name}" is neither a server nor [USER@]HOST[:PORT]`, {
        position,
      });
    }
    const acceptHint = (fingerprint: string): string =>
      `If that is the bastion's key, accept it: provisioning server trust ${server.hostname} ${fingerprint} --bastion`;
    return {
      ...login,
      name: host,
      host,
      port: port === undefined ? undefined : Number(port),
      user,
      defaultUser: login.user,
      hostKeys: { ...login.hostKeys, expected: [], acceptHint },
    };
  }
}
