name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

# Both jobs run in Debian 12, whose compiler, formatter and linter the sources are held to.
# The tests make network and mount namespaces, which a container needs privileges for.
jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    container:
      image: debian:12
      options: --init --privileged
    steps:
      - run: apt-get update && apt-get install -y --no-install-recommends git ca-certificates
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: .ci/run
      - run: ./dev includes

  release:
    if: github.event_name != 'pull_request'
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    container:
      image: debian:12
      options: --init --privileged
    steps:
      - run: apt-get update && apt-get install -y --no-install-recommends git ca-certificates bzip2
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      # The checkout belongs to the runner's user, and pip clones it as root.
      - run: git config --global --add safe.directory '*'
      - run: ./dev test-release
      - name: The tag must name the version
        if: github.ref_type == 'tag'
        run: test -f "dist/gpuready-${GITHUB_REF_NAME#v}.tar.gz"
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist/
          if-no-files-found: error
