# shellcheck shell=bash
# What the trials of the deployment files share. They need root, and take programs that are built already.
set -euo pipefail
# shellcheck source=scripts/lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/../../scripts/lib.sh"

if [ $# != 1 ] || [ ! -x "$1/shadercached" ] || [ "$(id -u)" != 0 ]; then
    echo "usage, as root: $0 FOLDER   (which holds shadercache and shadercached, built for Debian 12)" >&2
    exit 2
fi
# shellcheck disable=SC2034
PROGRAMS=$(realpath "$1")
WORK=$(mktemp -d)

clean_up() {
    jobs -pr | xargs -r kill
    wait
    rm -rf --one-file-system "$WORK"
}
trap clean_up EXIT

# debian_root NAME OPTION...: makes a Debian 12 in $TOOLS/NAME/root, once.
debian_root() {
    ! has_packages "$@" || return 0
    apt_install mmdebstrap
    rm -rf --one-file-system "${TOOLS:?}/$1"
    mkdir -p "$TOOLS/$1"
    mmdebstrap --quiet --dpkgopt=force-unsafe-io --dpkgopt='path-exclude=/usr/share/doc/*' "${@:2}" bookworm "$TOOLS/$1/root"
    echo "${*:2}" >"$TOOLS/$1/.packages"
}
