# shellcheck shell=bash
# For the examples in C and Python, and for a build that reads a batch's depfile.
apt_install ninja-build pkg-config python3-grpcio python3-grpc-tools python3-protobuf
