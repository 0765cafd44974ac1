#version 450
#include "light.glsl"

layout(location = 0) in vec3 normal;
layout(location = 0) out vec4 colour;

void main() {
    colour = vec4(vec3(brightness(normalize(normal))), 1.0);
}
