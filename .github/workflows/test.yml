name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    name: ${{ matrix.gymnasium }} Gymnasium
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        include:
          - gymnasium: newest
            targets: test example-ppo
          - gymnasium: oldest
            targets: test-oldest TESTS=tests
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
