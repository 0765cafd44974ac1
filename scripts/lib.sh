# shellcheck shell=bash
# Installing what the project needs. Each function does nothing when its work is done.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
TOOLS=${SHADERCACHE_TEST_TOOLS:-$ROOT/.tools}

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

apt_install() {
    local package missing=()
    for package in "$@"; do
        [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    if [ -z "${apt_updated:-}" ]; then
        as_root apt-get update -qq
        apt_updated=1
    fi
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}"
}

# Prints the path of micromamba. Without one on PATH, takes conda-forge's with Debian's pip.
find_micromamba() {
    command -v micromamba
}

# conda_env NAME PACKAGE...: installs from conda-forge into $TOOLS/NAME.
conda_env() {
    local prefix=$TOOLS/$1
    shift
    [ "$(cat "$prefix/.packages" 2>/dev/null)" != "$*" ] || return 0
    "$(find_micromamba)" create -y -q -p "$prefix" --override-channels -c conda-forge "$@"
    echo "$*" >"$prefix/.packages"
}
