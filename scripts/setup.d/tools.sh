# shellcheck shell=bash
# naga, Qt's qsb, Filament's matc and Intel's ocloc.

apt_install libfilament-tools libigc1 libigdfcl1 libigdgmm12 patchelf qt6-shader-baker

if [ ! -e "$TOOLS/naga/bin/naga" ]; then
    if command -v naga >/dev/null; then
        mkdir -p "$TOOLS/naga/bin"
        ln -sf "$(command -v naga)" "$TOOLS/naga/bin/naga"
    else
        cargo install --quiet --debug --locked --root "$TOOLS/naga" naga-cli@30.0.1
    fi
fi

# Installed, its package would register a second OpenCL driver. So it is only unpacked.
if ! has_packages ocloc intel-opencl-icd; then
    apt_unpack ocloc intel-opencl-icd
    patchelf --set-rpath "\$ORIGIN/../lib/x86_64-linux-gnu" "$TOOLS/ocloc/usr/bin/ocloc"
fi
