# shellcheck shell=bash
# A small build that the trials send through the cache. The bare compiler is the oracle.

SHADERS=6

# In the current folder.
make_project() {
    echo '#define LEVEL 0.5' >common.h
    printf '%s\n' '#version 450' '#include "common.h"' 'layout(location = 0) out vec4 colour;' \
        'void main() { colour = vec4(N * LEVEL); }' >a.frag
    # shellcheck disable=SC2016
    printf '%s\n' "all: $(seq -s ' ' -f '$(OUT)/%g.spv' "$SHADERS")" '$(OUT)/%.spv: a.frag' \
        $'\t@mkdir -p $(OUT) && $(LAUNCHER) glslc -O -DN=$* $< -o $@' >Makefile
    make -s OUT=bare
}

# build HITS COMPILES REMOTE: builds anew, and checks the outputs and what the daemon counted.
build() {
    local counted
    rm -rf cached
    shadercache stats --zero >/dev/null
    make -s -j2 OUT=cached LAUNCHER=shadercache
    diff -r bare cached
    counted=$(shadercache stats --json | jq -r '"\(.hits) \(.compiles) \(.farm.remote_compiles // 0)"')
    echo "hits, compiles here, compiles on the farm: $counted"
    [ "$counted" = "$*" ] || {
        shadercache stats
        return 1
    }
}

# use_farm SECRETS ROLE CACHE: later builds are those of a new workstation.
use_farm() {
    SHADERCACHE_TOKEN=$(awk -v role="$2" '$1 == role { print $2 }' "$1/tokens")
    export SHADERCACHE_TOKEN SHADERCACHE_TLS_CA=$1/ca.pem SHADERCACHE_DIR=$3 SHADERCACHE_REMOTE_COMPILE=always
    export SHADERCACHE_SERVER=https://127.0.0.1:7433 SHADERCACHE_SERVER_TIMEOUT=60s
}

# await_farm SECRETS
await_farm() {
    curl -fs --retry 120 --retry-delay 1 --retry-all-errors --cacert "$1/ca.pem" https://127.0.0.1:7433/readyz
}
