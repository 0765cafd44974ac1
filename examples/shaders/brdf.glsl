// Cook-Torrance shading with the GGX distribution.

const float PI = 3.14159265;

vec3 shade(vec3 normal, vec3 view, vec3 light, vec3 albedo, float roughness) {
    vec3 halfway = normalize(view + light);
    float n_l = max(dot(normal, light), 0.0);
    float n_v = max(dot(normal, view), 1e-4);
    float n_h = max(dot(normal, halfway), 0.0);
    float alpha2 = pow(roughness, 4.0);
    float distribution = alpha2 / (PI * pow(n_h * n_h * (alpha2 - 1.0) + 1.0, 2.0));
    float visibility = 0.5 / mix(2.0 * n_l * n_v, n_l + n_v, roughness * roughness);
    float fresnel = 0.04 + 0.96 * pow(1.0 - max(dot(view, halfway), 0.0), 5.0);
    return (albedo * (1.0 - fresnel) / PI + distribution * visibility * fresnel) * n_l;
}
