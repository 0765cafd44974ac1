# shellcheck shell=bash
# Installing what the project needs. Each function does nothing when its work is done.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
TOOLS=${TEST_TOOLS:-$ROOT/.tools}

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

apt_update() {
    if [ -z "${apt_updated:-}" ]; then
        as_root apt-get update -qq
        apt_updated=1
    fi
}

apt_install() {
    local package missing=()
    for package in "$@"; do
        [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    apt_update
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}"
}

# apt_unpack NAME PACKAGE: unpacks a Debian package into $TOOLS/NAME, and runs none of its scripts.
apt_unpack() {
    ! has_packages "$@" || return 0
    mkdir -p "$TOOLS/$1"
    apt_update
    (cd "$TOOLS/$1" && apt-get download -qq "$2" && dpkg -x ./*.deb . && rm ./*.deb)
    echo "$2" >"$TOOLS/$1/.packages"
}

has_packages() {
    [ "$(cat "$TOOLS/$1/.packages" 2>/dev/null)" = "${*:2}" ]
}

# python_env NAME PACKAGE...: installs from PyPI into the virtual environment $TOOLS/NAME.
python_env() {
    ! has_packages "$@" || return 0
    apt_install python3-venv
    /usr/bin/python3 -m venv --clear "$TOOLS/$1"
    "$TOOLS/$1/bin/pip" install --quiet "${@:2}"
    echo "${*:2}" >"$TOOLS/$1/.packages"
}

# conda_env NAME PACKAGE...: installs from conda-forge into $TOOLS/NAME.
conda_env() {
    ! has_packages "$@" || return 0
    if command -v micromamba >/dev/null; then
        micromamba create -y -q -p "$TOOLS/$1" --override-channels -c conda-forge "${@:2}"
    else
        # Debian 12 has no conda client, but conda's own library is on PyPI.
        python_env rattler py-rattler==0.30.0
        "$TOOLS/rattler/bin/python" "$ROOT/scripts/conda_install.py" "$TOOLS/$1" "${@:2}"
    fi
    echo "${*:2}" >"$TOOLS/$1/.packages"
}

# old_sysroot PROCESSOR: prints the folder of glibc 2.28 and its headers, for x86_64 or aarch64.
old_sysroot() {
    conda_env glibc-2.28 sysroot_linux-64=2.28 sysroot_linux-aarch64=2.28 >&2
    echo "$TOOLS/glibc-2.28/$1-conda-linux-gnu/sysroot"
}

# sysroot_flags COMPILER SYSROOT: prints the flags under which it sees no other C library.
sysroot_flags() {
    echo "--sysroot=$2 -nostdinc -isystem$("$1" -print-file-name=include) -isystem$2/usr/include" \
        "-B$2/usr/lib64 -L$2/usr/lib64"
}

# rust_target TRIPLE: lets cargo build for that target in this shell. Where rustup has no std for
# it, std is built from its source into $TOOLS/std.
rust_target() {
    local target=$1 version sysroot name=${1^^}
    [ ! -d "$(rustc --print target-libdir --target "$target")" ] || return 0
    version=$(rustc --version | cut -d ' ' -f 2)
    sysroot=$TOOLS/std/$version
    if [ ! -d "$sysroot/lib/rustlib/$target" ]; then
        ! rustup target add "$target" 2>/dev/null || return 0
        conda_env rust-src "rust-src=$version"
        build_std "$target" "$sysroot/lib/rustlib/$target"
    fi
    export "CARGO_TARGET_${name//-/_}_RUSTFLAGS=--sysroot=$sysroot"
}

build_std() (
    target=$1 library=$TOOLS/rust-src/lib/rustlib/src/rust/library work=$(mktemp -d)
    trap 'rm -rf "$work"' EXIT
    cd "$work" || exit
    mkdir -p std/lib
    cargo init --quiet --lib --vcs none --name empty
    export RUSTC_BOOTSTRAP=1 __CARGO_TESTS_ONLY_SRC_ROOT=$library
    cargo build --quiet --release --target "$target" --target-dir built -Zbuild-std=std,panic_abort,panic_unwind,proc_macro,test
    cp "built/$target"/release/deps/*.{rlib,rmeta} std/lib
    if [[ $target = *-windows-gnu ]]; then
        for name in rsbegin rsend; do
            rustc --target "$target" --emit=obj -o "std/lib/$name.o" "$library/rtstartup/$name.rs"
        done
    fi
    mkdir -p "$(dirname "$2")"
    mv std "$2"
)
