# shellcheck shell=bash
# The tools behind occ's targets, and the drivers that run their results.

apt_install clang-15 clang-22 libclc-22 llvm-22-dev llvm-spirv-15 lld-22 spirv-cross \
    ocl-icd-libopencl1 opencl-c-headers pocl-opencl-icd

# CUDA 13 drops everything below sm_75.
conda_env cuda cuda-nvcc-tools=12.9 cuda-cuobjdump=12.9 cuda-nvdisasm=12.9
# Debian's PoCL runs only SPIR, and this one only SPIR-V.
conda_env pocl pocl-cpu=7.1
