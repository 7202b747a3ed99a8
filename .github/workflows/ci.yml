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
      - uses: actions/checkout@v6
      - uses: actions/setup-dotnet@v5
        with:
          dotnet-version: 10.0.x
      - name: Install the programs that some tests drive
        if: runner.os == 'Linux'
        run: sudo apt-get update && sudo apt-get install --yes haproxy mosquitto-clients nghttp2-client redis-tools
      - run: dotnet build TcpKv.sln --configuration Release
      - run: dotnet test TcpKv.sln --configuration Release --no-build

  packages:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-dotnet@v5
        with:
          dotnet-version: 10.0.x
      - run: dotnet format whitespace --folder --verify-no-changes
      - run: sudo apt-get update && sudo apt-get install --yes redis-tools
      - run: .ci/check-packages
