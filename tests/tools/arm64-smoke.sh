#!/bin/busybox sh
# shellcheck shell=dash
# The first process of the guest that scripts/test-arm64 boots. The bare compilers are the oracle.
set -eu
/bin/busybox --install -s /bin
export PATH=/usr/bin:/bin HOME=/home SHADERCACHE_LOG_LEVEL=debug
trap 'poweroff -f' EXIT
mkdir -p /dev /proc /home /tmp/work/include
mount -t devtmpfs none /dev
mount -t proc none /proc
cd /tmp/work
uname -srm

# expect COUNTER NUMBER
expect() {
    shadercache stats --json | tr -d ' ' | grep -Eq "\"$1\":$2([,}]|\$)" && return
    echo "$1 is not $2"
    shadercache stats
    cat "$HOME"/.cache/shadercache/local/*log
    exit 1
}

# Compiles bare, and then twice through the cache.
compare() {
    "$@" -o bare.spv
    for _ in miss hit; do
        rm -f cached.spv
        shadercache "$@" -o cached.spv
        cmp bare.spv cached.spv
    done
}

cat >a.comp <<'END'
#version 310 es
#include "value.h"
layout(binding = 0) buffer B { float o; };
void main() { o = VALUE; }
END
echo '#define VALUE 1.0' >include/value.h
compare glslc -O -Iinclude a.comp
expect resident_compiles 1
echo 'A persistent worker compiles.'

# Folding this sets the flag by which a worker notices unwritten memory, so a new process compiles.
echo '#define VALUE (0.0 / 0.0 + sqrt(-1.0))' >include/value.h
compare glslc -O -Iinclude a.comp
expect resident_compiles 1
echo '#define VALUE 2.0' >include/value.h
compare glslc -O -Iinclude a.comp
expect resident_compiles 2
echo "A worker reads and clears the processor's flags."

export SHADERCACHE_COLD=1
for recorder in auto portable; do
    export SHADERCACHE_RECORDER=$recorder
    rm -f value.h
    compare glslc -Iinclude -D$recorder a.comp
    echo '#define VALUE 3.0' >value.h
    compare glslc -Iinclude -D$recorder a.comp
    echo "The $recorder recorder sees a shadowing header."
done
unset SHADERCACHE_COLD SHADERCACHE_RECORDER

# Only the tracer can record an unknown tool.
for _ in miss hit; do shadercache exec spirv-dis bare.spv -o a.txt; done
for _ in miss hit; do shadercache --src a.comp --out occ.spv; done
spirv-val occ.spv
expect hits 9
expect misses 9
expect uncacheable 0
shadercache stop
echo 'The smoke test passed.'
