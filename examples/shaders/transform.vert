#version 450

layout(binding = 2) uniform Camera {
    mat4 model;
    mat4 view_projection;
};

layout(location = 0) in vec3 local_position;
layout(location = 1) in vec3 local_normal;
layout(location = 2) in vec2 local_uv;
layout(location = 0) out vec3 position;
layout(location = 1) out vec3 normal;
layout(location = 2) out vec2 uv;

void main() {
    vec4 world = model * vec4(local_position, 1.0);
    position = world.xyz;
    normal = transpose(inverse(mat3(model))) * local_normal;
    uv = local_uv;
    gl_Position = view_projection * world;
}
