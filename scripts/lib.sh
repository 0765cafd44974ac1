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
