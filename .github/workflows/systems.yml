# Builds, tests and packs on the real systems that .ci/run can only stand in for.
name: Systems

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  windows-compilers:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: scripts/setup-windows
      - uses: actions/upload-artifact@v4
        with:
          name: windows-compilers
          # Only Wine needs this one.
          path: |
            .tools/windows
            !.tools/windows/bcryptprimitives.dll
          include-hidden-files: true

  windows:
    needs: windows-compilers
    runs-on: windows-2025
    timeout-minutes: 60
    steps:
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          name: windows-compilers
          path: compilers
      - run: rustup default 1.95
      - run: cargo build --release --locked --package=shadercache{,-c,-hook,-recorder}
      - run: cargo build --release --locked --package shadercache-windows-tests --examples
      - run: gcc -Iclient/c/include tests/windows/uses_library.c target/release/shadercache.dll -o target/release/uses-library.exe
      - run: cargo test --locked --package shadercache-windows-tests
        env:
          TEST_PROGRAMS: ${{ github.workspace }}\target\release
          TEST_COMPILERS: ${{ github.workspace }}\compilers
      - run: deploy/windows-zip target/release
      - uses: actions/upload-artifact@v4
        with:
          name: shadercache-windows-x86_64
          path: target/*.zip

  unix:
    strategy:
      fail-fast: false
      matrix:
        include:
          - name: macos-arm64
            runner: macos-15
            install: brew install shaderc
          - name: linux-arm64
            runner: ubuntu-24.04-arm
            install: sudo apt-get update && sudo apt-get install -y glslc
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: ${{ matrix.install }}
      - run: rustup default 1.95
      - run: cargo test --locked --package=shadercache-{model,key,engine,compilers,store}
      - run: cargo build --release --locked
      - name: A miss, a hit and an edited header, against the bare compiler
        run: |
          export PATH=$PWD/target/release:$PATH SHADERCACHE_DIR=$RUNNER_TEMP/cache
          cd "$(mktemp -d)"
          printf '#version 450\n#include "value.h"\nlayout(location = 0) out float c;\nvoid main() { c = VALUE; }\n' >a.frag
          for value in 1 1 2; do
            echo "#define VALUE $value.0" >value.h
            sleep 1
            shadercache glslc a.frag -o cached.spv
            glslc a.frag -o bare.spv
            cmp cached.spv bare.spv
          done
          shadercache stats --json | jq --exit-status '.hits == 1 and .misses == 2'
          shadercache stop
      - run: tar -czf "shadercache-${{ matrix.name }}.tar.gz" -C target/release shadercache shadercached shadercache-llvm
      - uses: actions/upload-artifact@v4
        with:
          name: shadercache-${{ matrix.name }}
          path: "*.tar.gz"
