import { Document, visit } from 'yaml';
import type { Server } from '../config/settings/infra.js';
import { asArguments, keyOptions, proxyOptions } from '../remote/ssh/client-options.js';
import type { Route } from '../remote/ssh/route.js';
import { groupsOf } from '../render/ansible-names.js';
import { printable } from '../base/text/printable.js';
import { quote } from '../base/text/shell.js';

/** An inventory in Ansible's YAML form, with a group for each provider, label, taskserv, cluster and role. */
export function ansibleInventory(routes: Map<Server, Route>): string[] {
  const hosts = new Map<string, object>();
  const children = new Map<string, { hosts: Map<string, object> }>();
  for (const [server, route] of routes) {
    hosts.set(server.hostname, {
      ansible_host: route.host,
      ansible_port: route.port,
      ansible_user: route.user,
      ansible_ssh_common_args: asArguments([...keyOptions(route), ...proxyOptions(route)])
        .map(quote)
        .join(' '),
      // Transfer files through a pipe, because a local server has no SFTP.
      ...(route.target.selfContained && { ansible_ssh_transfer_method: 'piped' }),
      provisioning_labels: server.labels,
    });
    for (const name of groupsOf(server)) {
      const group = children.get(name) ?? { hosts: new Map() };
      children.set(name, group);
      group.hosts.set(server.hostname, {});
    }
  }
  const document = new Document({ all: { hosts, children } }, { compat: 'yaml-1.1', aliasDuplicateObjects: false });
  visit(document, {
    Scalar(role, node) {
      // Mark text with Jinja brackets as unsafe, or Ansible would render it as a template.
      if (role === 'value' && typeof node.value === 'string' && /\{[{%#]/.test(node.value)) node.tag = '!unsafe';
    },
  });
  const text = document.toString({ lineWidth: 0, directives: false, blockQuote: false, doubleQuotedAsJSON: true });
  return printable(text).trimEnd().split('\n');
}
