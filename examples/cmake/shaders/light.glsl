const float AMBIENT = 0.1;

float brightness(vec3 normal) {
    return AMBIENT + max(normal.z, 0.0);
}
