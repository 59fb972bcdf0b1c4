# .github/workflows/infra.yml
name: infra
on:
  pull_request:
  push:
    branches: [main]
permissions:
  contents: read

jobs:
  # No credentials, so it is safe on a pull request from anyone.
  check:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with: { node-version: 24 }
      - run: npm ci
      - run: npx --no -- provisioning apply --check

  apply:
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    environment: production
    concurrency: production
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with: { node-version: 24 }
      - run: npm ci
      # Without --yes, a plan that would delete or replace something is refused.
      - run: |
          npx --no -- provisioning plan --diff
          npx --no -- provisioning apply --lock-timeout 10m
        env:
          HCLOUD_TOKEN: ${{ secrets.HCLOUD_TOKEN }}
          PROVISIONING_SSH_KEY: ${{ secrets.SSH_KEY }}
          SOPS_AGE_KEY: ${{ secrets.SOPS_AGE_KEY }}
