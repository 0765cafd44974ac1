#version 450
#include "brdf.glsl"

#ifndef LIGHTS
#define LIGHTS 4
#endif

layout(binding = 0) uniform Scene {
    vec4 eye;
    vec4 light_positions[LIGHTS];
    vec4 light_colours[LIGHTS];
};
layout(binding = 1) uniform sampler2D material;

layout(location = 0) in vec3 position;
layout(location = 1) in vec3 normal;
layout(location = 2) in vec2 uv;
layout(location = 0) out vec4 colour;

void main() {
    vec4 surface = texture(material, uv);
    vec3 view = normalize(eye.xyz - position);
    vec3 sum = vec3(0.0);
    for (int i = 0; i < LIGHTS; i++) {
        vec3 light = normalize(light_positions[i].xyz - position);
        sum += light_colours[i].rgb * shade(normalize(normal), view, light, surface.rgb, surface.a);
    }
    colour = vec4(sum, 1.0);
}
