# Copy this to .github/workflows/. It keeps the store from one run to the next.
name: Shaders
on: [push, pull_request]

permissions:
  contents: read

jobs:
  shaders:
    runs-on: ubuntu-24.04
    env:
      SHADERCACHE_MAX_SIZE: 1G
    steps:
      - uses: actions/checkout@v4

      # The variable holds the address of a .deb that deploy/debian/build has made.
      - name: Install
        env:
          PACKAGE_URL: ${{ vars.SHADERCACHE_DEB_URL }}
        run: |
          curl --fail --location --output "$RUNNER_TEMP/shadercache.deb" "$PACKAGE_URL"
          sudo apt-get update
          sudo apt-get install --yes glslc meson "$RUNNER_TEMP/shadercache.deb"

      # GitHub never replaces what a key holds, so each run saves under a new one.
      - uses: actions/cache@v4
        with:
          path: ~/.cache/shadercache/store
          key: shadercache-${{ runner.os }}-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: shadercache-${{ runner.os }}-

      - name: Build
        run: |
          shadercache doctor
          meson setup build examples/meson
          meson compile -C build

      # The store is saved after the last step, and is complete once the daemon has ended.
      - name: Report and stop
        if: always()
        run: |
          shadercache stats --zero | sed 's/^/    /' >>"$GITHUB_STEP_SUMMARY"
          shadercache stop
