#version 450
#extension GL_GOOGLE_include_directive : require
#include "light.glsl"

layout(local_size_x = 64) in;
layout(binding = 0) buffer Probes { vec4 probes[]; };

void main() {
    uint index = gl_GlobalInvocationID.x;
    probes[index].w = brightness(probes[index].xyz);
}
