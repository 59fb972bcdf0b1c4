# Pushing a tag such as v0.1.1 tests that commit, and attaches its tarball to a release. CONTRIBUTING.md has the steps.
name: release
on:
  push:
    tags: ['v*']
permissions:
  contents: read

jobs:
  pack:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        # The compatibility tests build the released commits.
        with: { fetch-depth: 0, persist-credentials: false }
      - uses: actions/setup-node@v4
        with: { node-version: 20 }
      - name: The tag names the package's version
        run: test "$GITHUB_REF_NAME" = "v$(node --print 'require("./package.json").version')"
      - run: npm ci
      - run: node scripts/generate.js --check && npm run lint && npm run typecheck
      # With CI set, a test that lacks a program fails. .ci/run has run those; here they may skip.
      - run: env -u CI npm test
      - run: env -u CI npm run test:thorough
      - run: env -u CI npm run test:packaging
      - run: npm pack
      - uses: actions/upload-artifact@v4
        with: { name: tarball, path: provisioning-cli-*.tgz, if-no-files-found: error }

  # Only this job may write, and it runs none of the dependencies' code.
  publish:
    needs: pack
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with: { name: tarball }
      - run: gh release create "$GITHUB_REF_NAME" ./provisioning-cli-*.tgz --verify-tag --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
