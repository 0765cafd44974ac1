# shellcheck shell=bash
# For the examples: Meson, and a reader for the workflow.
apt_install meson python3-yaml
