name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    container: # The suites install Debian's packages, and one starts a Docker engine.
      image: golang:1.26-bookworm
      options: --privileged
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # The suite "releases" builds earlier commits.
      - run: git config --global --add safe.directory "$PWD"
      - run: apt-get update && apt-get install -y python3-venv
      - run: .ci/run
