# shellcheck shell=bash
# The GPU compilers that the launcher's tests run. None of them needs a GPU.

apt_install g++ hipcc
conda_env nvcc cuda-nvcc-impl=12.9 cuda-cudart-dev=12.9
