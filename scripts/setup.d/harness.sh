# shellcheck shell=bash
# For the examples in C and Python, for the wheel, and for a build that reads a batch's depfile.
apt_install ninja-build pkg-config python3-grpcio python3-grpc-tools python3-protobuf \
    python3-pip python3-wheel
