name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm, windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-dotnet@v4
        with:
          dotnet-version: 10.0.x
      - name: Install redis-cli and redis-benchmark
        if: runner.os == 'Linux'
        run: sudo apt-get update && sudo apt-get install --yes redis-tools
      - run: dotnet build TcpKv.sln --configuration Release
      - run: dotnet test TcpKv.sln --configuration Release --no-build

  packages:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-dotnet@v4
        with:
          dotnet-version: 10.0.x
      - run: dotnet format whitespace --folder --verify-no-changes
      - run: .ci/check-packages
