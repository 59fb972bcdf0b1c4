import type { ProviderType } from '../../src/providers/provider.js';
import { check } from './check.js';
import { ContainerProvider } from './provider.js';

/** Servers that are Podman or Docker containers, with systemd and sshd. */
const containerProvider: ProviderType = {
  traits: { ownsServers: true, needsOperatorKey: true },
  check,
  open: (context) => new ContainerProvider(context),
};

export default containerProvider;
