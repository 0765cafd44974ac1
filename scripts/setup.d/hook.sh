# shellcheck shell=bash
# The hook's tests run the shaderc crate's own tests, on conda-forge's library.

crate=$TOOLS/shaderc-crate
if ! has_packages shaderc-crate 0.10.1; then
    rm -rf "$crate"
    mkdir -p "$crate/lib"
    printf '%s\n' '[package]' 'name = "download"' 'edition = "2024"' '[lib]' 'path = "none"' \
        '[workspace]' '[dependencies]' 'shaderc = "=0.10.1"' >"$crate/Cargo.toml"
    cargo vendor --quiet --respect-source-config --manifest-path "$crate/Cargo.toml" "$crate/vendor" >/dev/null
    mv "$crate/vendor/shaderc" "$crate/shaderc"
    echo '[workspace]' >>"$crate/shaderc/Cargo.toml"
    # Without a library of this name, the crate builds one from source.
    ln -s ../../shaderc/lib/libshaderc.so.1 "$crate/lib/libshaderc_shared.so"
    SHADERC_LIB_DIR=$crate/lib RUSTFLAGS="-Clink-arg=-Wl,-rpath,$TOOLS/shaderc/lib" \
        cargo test --quiet --lib --no-run --manifest-path "$crate/shaderc/Cargo.toml" --target-dir "$crate/target"
    find "$crate/target/debug/deps" -name 'shaderc-*' -executable -exec mv {} "$crate/tests" \;
    rm -rf "${crate:?}"/{target,vendor,shaderc}
    echo 0.10.1 >"$crate/.packages"
fi
