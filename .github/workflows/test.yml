name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    name: ${{ matrix.dependencies }} dependencies
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        include:
          - dependencies: pinned
            targets: test example-ppo
          - dependencies: oldest
            targets: test-oldest FLOORS="train human play plot data ray jax" TESTS="tests --ignore tests/browser"
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: constraints.txt
      - run: make install
      - name: Install a browser
        run: .venv/bin/playwright install --with-deps chromium
      - run: make ${{ matrix.targets }}

  # The Makefile assumes a POSIX layout, so these run pytest directly.
  other-systems:
    name: ${{ matrix.os }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        os: [windows-2025, macos-15]
    env:
      NUMBA_BOUNDSCHECK: "1"
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: constraints.txt
      - run: python -m pip install --constraint constraints.txt --editable ".[dev]"
      - run: python -m pytest --numprocesses auto --dist loadscope -m "not slow"
