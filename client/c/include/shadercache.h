/* Compiles and caches shaders from memory, through the shadercache daemon.
 *
 * One client serves any number of threads, and goes on working in the child of a fork that no call
 * overlapped. The library installs no signal handler and raises no SIGPIPE. It keeps no pointer
 * that it was given, but for callbacks and their `user`. Every failure comes back as a reply or a
 * result: no function returns NULL or unwinds.
 *
 * shadercache_compile runs any compiler's command line. shadercache_build is shaped for test harnesses. */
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

/* A version of Vulkan picks the validator's rules, and nothing else. OpenGL and OpenCL are the
 * compiler's and the optimiser's environment too. OpenCL takes only assembly. */
enum shadercache_vulkan {
    SHADERCACHE_VULKAN_1_0,
    SHADERCACHE_VULKAN_1_1,
    SHADERCACHE_VULKAN_1_2,
    SHADERCACHE_VULKAN_1_3,
    SHADERCACHE_VULKAN_1_4,
    SHADERCACHE_VULKAN_SC_1_0,
    SHADERCACHE_OPENGL_4_5 = 32,
    SHADERCACHE_OPENCL_1_2 = 64,
    SHADERCACHE_OPENCL_2_0,
    SHADERCACHE_OPENCL_2_1,
    SHADERCACHE_OPENCL_2_2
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
    SHADERCACHE_FAILED,   /* No daemon, or a tool is missing or crashed: compile by yourself. */
    SHADERCACHE_CANCELLED, /* These two are only in a shadercache_result. */
    SHADERCACHE_TIMED_OUT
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

/* A structure with `struct_size` may grow at its end. Set that field to its sizeof, and zero the rest
 * before you fill it in. */
typedef struct shadercache_options {
    size_t struct_size;
    bool start;
    const char *daemon; /* The path of `shadercached`, or NULL to look for it. */
} shadercache_options;

/* As shadercache_open. */
shadercache_client *shadercache_open_with(const shadercache_options *options);

/* No blocking call may be running. It cancels the jobs that have not ended and waits for their
 * callbacks, so a callback must not call it. NULL is ignored. */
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

/* ---- Any compiler's own command line, on files from memory */

/* Files that many compiles share, each hashed only once. Adding one does not affect the compiles that
 * have begun, but must not overlap another call that is given the same table. */
typedef struct shadercache_table shadercache_table;
shadercache_table *shadercache_table_new(void);
/* Copies the file, and replaces an earlier one at its path. False if an argument is invalid. */
bool shadercache_table_add(shadercache_table *table, const char *path, const void *data, size_t size);
void shadercache_table_free(shadercache_table *table);

/* If there is a file at `path`, give its content to shadercache_answer_set, which copies it. A compile
 * asks at most once for each path, on a hit too, and may ask for paths that it then does not read. */
typedef struct shadercache_answer shadercache_answer;
typedef void shadercache_include_fn(void *user, const char *path, shadercache_answer *answer);
void shadercache_answer_set(shadercache_answer *answer, const void *data, size_t size);

/* Which compile gets the next free core. */
enum shadercache_priority { SHADERCACHE_NORMAL, SHADERCACHE_BACKGROUND, SHADERCACHE_INTERACTIVE };

/* It never grows, since it stands in arrays. */
typedef struct shadercache_file {
    const char *path;
    const void *data; /* In a result, it is aligned for uint32_t and followed by a NUL. */
    size_t size;
} shadercache_file;

/* A path is looked for in `files`, in `table`, by `include` and in `folders`, in that order. */
typedef struct shadercache_request {
    size_t struct_size;
    const char *const *command; /* The compiler and its arguments, and then NULL. */
    const shadercache_file *files;
    size_t file_count;
    const shadercache_table *table;
    shadercache_include_fn *include;
    void *include_user;
    const char *const *folders; /* What is on the disk under these may be read. It ends with NULL. */
    const char *working_folder; /* NULL for that of this process. It need not exist. */
    int32_t priority;           /* enum shadercache_priority */
    uint32_t timeout_millis;    /* 0 for none. */
} shadercache_request;

/* No pointer in it is NULL. */
typedef struct shadercache_result {
    size_t struct_size;
    int32_t verdict; /* OK if the compiler's status is 0, REJECTED if it is another. */
    int32_t status;  /* The exit status, or 128 plus the signal; -1 if the compiler gave none. */
    bool hit;
    const char *message; /* The cause of any other verdict, or why it was not cached, or "". */
    shadercache_file standard_output;
    shadercache_file standard_error;
    const shadercache_file *outputs; /* What it wrote, sorted by the paths of the command line. */
    size_t output_count;
    const char *const *inputs; /* The caller's files that it read, in that order. */
    size_t input_count;
    const char *program;          /* The compiler that answered. */
    const char *toolchain_digest; /* That of all its parts in hex, or "" if it is not known. */
} shadercache_result;

/* Blocks, and calls `include` on this thread. */
shadercache_result *shadercache_compile(shadercache_client *client,
                                        const shadercache_request *request);

/* NULL is ignored. */
void shadercache_result_free(shadercache_result *result);

/* Returns at once. `include` and then, exactly once, `done` are called on a thread of the library.
 * For an invalid request, `done` is called before this returns. It has to free the result. */
typedef struct shadercache_job shadercache_job;
typedef void shadercache_done_fn(void *user, shadercache_result *result);
shadercache_job *shadercache_start(shadercache_client *client, const shadercache_request *request,
                                   shadercache_done_fn *done, void *user);

/* The verdict is CANCELLED, unless the job has ended already. */
void shadercache_cancel(shadercache_job *job);

/* Cancels the job if it has not ended. Its `done` is still called. NULL is ignored. */
void shadercache_job_free(shadercache_job *job);

/* Runs several at once, and blocks until all have ended. `each` gets the results as they come, on this
 * thread, and has to free them. If it returns false, the rest is cancelled and not reported.
 * `include` is called on threads of the library, and never after this has returned. */
typedef bool shadercache_each_fn(void *user, size_t index, shadercache_result *result);
void shadercache_compile_many(shadercache_client *client, const shadercache_request *const *requests,
                              size_t count, shadercache_each_fn *each, void *user);

#ifdef __cplusplus
}
#endif

#endif
