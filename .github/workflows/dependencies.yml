# Checks that depend on more than the commit: published advisories, and the oldest Rust that Cargo.toml names.
name: Dependencies

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 5 * * 1"

permissions:
  contents: read

concurrency:
  group: dependencies-${{ github.ref }}
  cancel-in-progress: true

jobs:
  advisories:
    name: Advisories
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - name: Check
        run: |
          "$CONDA/bin/conda" create --yes --prefix "$RUNNER_TEMP/deny" --override-channels --channel conda-forge cargo-deny=0.19.0
          "$RUNNER_TEMP/deny/bin/cargo-deny" --locked check advisories

  oldest-rust:
    name: Oldest Rust
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - name: Check
        run: |
          oldest=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
          rustup toolchain install "$oldest" --profile minimal
          cargo "+$oldest" check --locked --all-targets
