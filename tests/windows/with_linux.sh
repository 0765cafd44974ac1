# shellcheck shell=bash disable=SC2154
# Windows together with Linux: a farm, and exported stores. It is the last part of scripts/test-windows.

# Wine's processes keep the pipes of the one that started them, so these print into a file.
on_windows() { SHADERCACHE_DIR="C:\\$1" wine "$programs/shadercache.exe" "${@:2}" </dev/null >printed 2>errors || { cat errors && false; }; }
on_linux() { SHADERCACHE_DIR=$work/$1 "$built/debug/shadercache" "${@:2}" >printed; }

# expect hits|misses CACHE: compiles in a checkout of that cache's own, and compares with the bare compiler.
expect() (
    mkdir "$WINEPREFIX/drive_c/checkout-$2" && cd "$_" || exit
    echo '#define VALUE 1.0' >value.h
    printf '#include "value.h"\nfloat4 main() : SV_Target { return VALUE; }\n' >a.hlsl
    fxc=("$TEST_COMPILERS\\fxc\\fxc.exe" /T ps_5_0 a.hlsl /Fo)
    wine "${fxc[@]}" bare.cso </dev/null
    on_windows "$2" "${fxc[@]}" a.cso
    cmp a.cso bare.cso
    on_windows "$2" stats --json
    grep -q "\"$1\": 1," printed || { echo "$2 has no $1:" && cat printed && false; }
    on_windows "$2" stop
)

cd "$work" || exit
echo 'write a-token-that-only-this-test-knows' >tokens
SHADERCACHE_DIR=$work/farm "$built/debug/shadercached" --listen 127.0.0.1:0 --token-file tokens 2>farm.log &
farm=$!
until url=$(grep -oP 'serving the farm on \K\S+' farm.log); do kill -0 "$farm" && sleep 0.1; done
(
    export SHADERCACHE_SERVER=$url SHADERCACHE_TOKEN=a-token-that-only-this-test-knows SHADERCACHE_SERVER_TIMEOUT=30s
    expect misses first
    expect hits second
)
echo "A Windows client shares through a Linux farm."

on_windows first export from-windows
on_linux linux import from-windows
on_linux linux export from-linux
on_linux linux stop
on_windows third import from-linux
expect hits third
echo "A store goes from Windows to Linux and back, and still hits."
