import { closed, name, optional, presence, text, variables } from './definitions.js';

export const bundleEntry = closed(
  optional({
    with: variables('Its inputs'),
    cluster: name("The cluster of the infra that it is applied to. Default: the bundle's own"),
    kubeconfig: text('In place of a cluster of the infra: a kubeconfig file'),
    context: text("Default: the kubeconfig's current one"),
    state: presence,
  }),
  'A use of bundles/NAME.yaml',
);
