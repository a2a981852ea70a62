name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        include:
          - {kubernetes: 1.32.3, python: "3.11", args: ""}
          - {kubernetes: 1.33.4, python: "3.11", args: ""}
          - {kubernetes: 1.34.3, python: "3.11", args: ""}
          - {kubernetes: 1.34.3, python: "3.13", args: --chart}
    env:
      BERTH_KUBERNETES_VERSION: ${{ matrix.kubernetes }}
      ARGS: ${{ matrix.args }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      # The tests fetch their control plane with the runner's conda.
      - run: sudo apt-get update && sudo apt-get install --yes --no-install-recommends prometheus
      - run: make lint test

  # Each runner has Docker, and builds the image for its own architecture.
  kind:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: azure/setup-helm@v4
      - uses: helm/kind-action@v1
        with:
          version: v0.30.0
          install_only: true
      - run: make e2e-kind
