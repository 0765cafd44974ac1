/* Compiles and caches shaders from memory, through the shadercache daemon.
 *
 * One client serves any number of threads, and goes on working in the child of a fork that no call
 * overlapped. The library installs no signal handler and raises no SIGPIPE. It keeps no pointer
 * that it was given. Every failure comes back as a reply: no function returns NULL or unwinds. */
#ifndef SHADERCACHE_H
#define SHADERCACHE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum shadercache_language {
    SHADERCACHE_GLSL,
    SHADERCACHE_HLSL, /* The entry point is `main`. */
    SHADERCACHE_SPIRV_ASSEMBLY
};

/* In the order of the CTS's shader types. */
enum shadercache_stage {
    SHADERCACHE_VERTEX,
    SHADERCACHE_FRAGMENT,
    SHADERCACHE_GEOMETRY,
    SHADERCACHE_TESS_CONTROL,
    SHADERCACHE_TESS_EVAL,
    SHADERCACHE_COMPUTE,
    SHADERCACHE_RAY_GEN,
    SHADERCACHE_ANY_HIT,
    SHADERCACHE_CLOSEST_HIT,
    SHADERCACHE_MISS,
    SHADERCACHE_INTERSECTION,
    SHADERCACHE_CALLABLE,
    SHADERCACHE_TASK,
    SHADERCACHE_MESH
};

enum shadercache_spirv {
    SHADERCACHE_SPIRV_1_0,
    SHADERCACHE_SPIRV_1_1,
    SHADERCACHE_SPIRV_1_2,
    SHADERCACHE_SPIRV_1_3,
    SHADERCACHE_SPIRV_1_4,
    SHADERCACHE_SPIRV_1_5,
    SHADERCACHE_SPIRV_1_6
};

/* Picks the validator's rules, and nothing else. */
enum shadercache_vulkan {
    SHADERCACHE_VULKAN_1_0,
    SHADERCACHE_VULKAN_1_1,
    SHADERCACHE_VULKAN_1_2,
    SHADERCACHE_VULKAN_1_3,
    SHADERCACHE_VULKAN_1_4,
    SHADERCACHE_VULKAN_SC_1_0
};

/* The first six have the values of the CTS's build flags. */
enum shadercache_flag {
    SHADERCACHE_USE_STORAGE_BUFFER_STORAGE_CLASS = 1 << 0,
    SHADERCACHE_ALLOW_RELAXED_OFFSETS = 1 << 1,
    SHADERCACHE_ALLOW_SCALAR_OFFSETS = 1 << 2,
    SHADERCACHE_ALLOW_STD430_UBOS = 1 << 3,
    SHADERCACHE_ALLOW_WORKGROUP_SCALAR_OFFSETS = 1 << 4,
    SHADERCACHE_ALLOW_NON_CONST_OFFSETS = 1 << 5,
    SHADERCACHE_KHR_SPIRV_1_4 = 1 << 16,
    SHADERCACHE_KHR_MAINTENANCE_4 = 1 << 17,
    SHADERCACHE_KHR_MAINTENANCE_9 = 1 << 18,
    SHADERCACHE_SKIP_BLOCK_LAYOUT = 1 << 19
};

/* Any recipe but NONE validates its input. */
enum shadercache_recipe {
    SHADERCACHE_RECIPE_NONE,
    SHADERCACHE_RECIPE_PERFORMANCE,
    SHADERCACHE_RECIPE_SIZE
};

enum shadercache_verdict {
    SHADERCACHE_OK = 1,
    SHADERCACHE_REJECTED, /* The compiler or the validator refused the shader. */
    SHADERCACHE_ABSENT,   /* A get found nothing. */
    SHADERCACHE_INVALID,  /* The call is malformed, or past a limit. */
    SHADERCACHE_DENIED,   /* The token does not allow it. */
    SHADERCACHE_FAILED    /* No daemon, or a tool is missing or crashed: compile by yourself. */
};

/* All zeros is a GLSL vertex shader for Vulkan 1.0. */
typedef struct shadercache_shader {
    const char *source;
    size_t source_size; /* Without a terminator. */
    int32_t language;   /* enum shadercache_language */
    int32_t stage;      /* enum shadercache_stage; assembly has none */
    int32_t spirv;      /* enum shadercache_spirv */
    int32_t vulkan;     /* enum shadercache_vulkan */
    uint32_t flags;     /* enum shadercache_flag */
    int32_t recipe;     /* enum shadercache_recipe */
    bool strip;         /* Remove debug information. */
    bool validate;      /* Validate the final binary. */
} shadercache_shader;

/* On a hit, log and times are those of the compile that it stands for. */
typedef struct shadercache_reply {
    int32_t verdict; /* enum shadercache_verdict */
    bool hit;
    const void *data; /* Aligned for uint32_t, and followed by a NUL. */
    size_t size;
    const char *log; /* What the tools printed, or the cause of a verdict other than OK. */
    uint64_t translate_micros;
    uint64_t strip_micros;
    uint64_t optimize_micros;
    uint64_t validate_micros;
} shadercache_reply;

typedef struct shadercache_client shadercache_client;

/* The user's own daemon, by the same settings as the `shadercache` program. With `start`, a call
 * that finds none starts `shadercached`. Nothing connects before the first call. */
shadercache_client *shadercache_open(bool start);

/* A daemon at http://HOST:PORT on this machine's loopback. `token` may be NULL. */
shadercache_client *shadercache_open_url(const char *url, const char *token);

/* No call may be running. NULL is ignored. */
void shadercache_close(shadercache_client *client);

/* Each of these blocks, and returns a reply to be given to shadercache_free. */
shadercache_reply *shadercache_build(shadercache_client *client, const shadercache_shader *shader);
shadercache_reply *shadercache_validate(shadercache_client *client, const void *binary, size_t size,
                                        int32_t vulkan, uint32_t flags);
shadercache_reply *shadercache_disassemble(shadercache_client *client, const void *binary,
                                           size_t size);
shadercache_reply *shadercache_get(shadercache_client *client, const void *key, size_t key_size);
shadercache_reply *shadercache_put(shadercache_client *client, const void *key, size_t key_size,
                                   const void *value, size_t value_size);
/* An empty call: OK if the daemon answers. */
shadercache_reply *shadercache_ping(shadercache_client *client);

/* Builds over one stream, on all of the daemon's workers. Sets each of `replies[0..count]`. */
void shadercache_build_many(shadercache_client *client, const shadercache_shader *shaders,
                            size_t count, shadercache_reply **replies);

/* NULL is ignored. */
void shadercache_free(shadercache_reply *reply);

#ifdef __cplusplus
}
#endif

#endif
