// A program that calls libshaderc, and prints all that it sees. Each argument is a step: see `step`.
// With -DLOADED='"PATH"' it opens that library in place of linking one. As a shared library it is a plugin.
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <pthread.h>
#include <shaderc/shaderc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include <xmmintrin.h>

#ifdef LOADED
#define API(name) ((__typeof__(&shaderc_##name))dlsym(dlopen(LOADED, RTLD_LAZY), SPELLED(shaderc_##name)))
#define SPELLED(name) QUOTED(name)
#define QUOTED(name) #name
#else
#define API(name) shaderc_##name
#endif
#define SET(name, ...) API(compile_options_set_##name)(options, ##__VA_ARGS__)

static shaderc_compiler_t compiler;
static shaderc_compile_options_t options;
static const char *function = "spv";
static __thread FILE *out;

static char *read_file(const char *path, size_t *size) {
    FILE *file = fopen(path, "rb");
    if (!file) return NULL;
    char *text = malloc(1 << 16);
    if (text) *size = fread(text, 1, 1 << 16, file);
    fclose(file);
    return text;
}

// "name" is looked for in the working folder, and <name> in system/.
static shaderc_include_result *resolve(void *data, const char *name, int type, const char *from, size_t depth) {
    fprintf(out, "%s: resolve %s, type %d, from %s, depth %zu\n", (char *)data, name, type, from, depth);
    shaderc_include_result *result = calloc(1, sizeof *result);
    char *path;
    if (!result || asprintf(&path, "%s%s", type ? "system/" : "", name) < 0) abort();
    result->source_name = path;
    result->content = read_file(path, &result->content_length);
    if (result->content) {
        result->source_name_length = strlen(path);
    } else {
        result->content = strdup("no such file");
        result->content_length = strlen(result->content);
    }
    return result;
}

static void release(void *data, shaderc_include_result *result) {
    fprintf(out, "%s: release %s\n", (char *)data, result->source_name);
    free((void *)result->source_name);
    free((void *)result->content);
    free(result);
}

static void compile(const char *path) {
    size_t size = 0;
    char *text = read_file(path, &size);
    __typeof__(&shaderc_compile_into_spv) into = API(compile_into_spv);
    if (!strcmp(function, "assembly")) into = API(compile_into_spv_assembly);
    if (!strcmp(function, "text")) into = API(compile_into_preprocessed_text);
    shaderc_shader_kind kind = strstr(path, ".vert") ? shaderc_vertex_shader : shaderc_glsl_default_fragment_shader;
    shaderc_compilation_result_t result = strstr(path, ".spvasm")
        ? API(assemble_into_spv)(compiler, text, size, options)
        : into(compiler, text, size, kind, path, "main", options);
    const char *bytes = API(result_get_bytes)(result);
    fprintf(out, "%s: status %d, %zu warnings, %zu errors, aligned %d\n%s", path,
            API(result_get_compilation_status)(result), API(result_get_num_warnings)(result),
            API(result_get_num_errors)(result), (size_t)bytes % 4 == 0, API(result_get_error_message)(result));
    for (size_t at = 0, end = API(result_get_length)(result); at < end; at++) fprintf(out, "%02x", bytes[at] & 255);
    fputs("\n", out);
    API(result_release)(result);
    free(text);
}

static void new_options(void) {
    API(compile_options_release)(options);
    options = API(compile_options_initialize)();
    SET(include_callbacks, resolve, release, "callback");
}

// Compiles once with each setter alone. Those that take a value get `n`, which is 0 or 1.
static void each_setter(const char *path, int n) {
#define ALONE(...) new_options(), SET(__VA_ARGS__), compile(path)
    const char *text = n ? "1" : "0";
    ALONE(auto_bind_uniforms, n), ALONE(auto_combined_image_sampler, n), ALONE(auto_map_locations, n);
    ALONE(binding_base, 3, n), ALONE(binding_base_for_stage, 1, 3, n), ALONE(forced_version_profile, 310 + 10 * n, 3);
    ALONE(hlsl_16bit_types, n), ALONE(hlsl_functionality1, n), ALONE(hlsl_io_mapping, n), ALONE(hlsl_offsets, n);
    ALONE(hlsl_register_set_and_binding, "t0", "0", text);
    ALONE(hlsl_register_set_and_binding_for_stage, 1, "t0", text, "0");
    ALONE(limit, 0, 30 + n), ALONE(max_id_bound, 9999 + n), ALONE(nan_clamp, n), ALONE(optimization_level, n);
    ALONE(preserve_bindings, n), ALONE(target_env, 0, 1 << 22 | n << 12), ALONE(target_spirv, 0x10000 | n << 8);
    ALONE(vulkan_rules_relaxed, n);
#ifndef WITHOUT_INVERT_Y
    ALONE(invert_y, n);
#endif
    if (n) ALONE(generate_debug_info), ALONE(suppress_warnings), ALONE(warnings_as_errors), ALONE(source_language, 0);
}

static void *compile_often(void *path) {
    char *printed;
    size_t size;
    out = open_memstream(&printed, &size);
    for (int round = 0; round < 50; round++) compile(path);
    fclose(out);
    return printed;
}

// Four threads share the compiler and the options, while children are forked that compile too.
static void threads_and_forks(char *path) {
    pthread_t threads[4];
    fflush(out);
    for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, compile_often, path);
    for (int i = 0; i < 20; i++) {
        int status;
        if (fork() == 0) alarm(60), compile(path), fflush(out), _exit(0);
        if (wait(&status) < 0 || status != 0) abort();
    }
    for (int i = 0; i < 4; i++) {
        void *printed;
        pthread_join(threads[i], &printed);
        fputs(printed, out);
    }
}

static void print_state(void) {
    size_t size = 0;
    char *status = read_file("/proc/self/status", &size);
    status[size] = 0;
    for (const char *line = strtok(status, "\n"); line; line = strtok(NULL, "\n"))
        if (strstr(line, "Threads") || (strstr(line, "Sig") && !strstr(line, "SigQ"))) fprintf(out, "%s\n", line);
    free(status);
    DIR *descriptors = opendir("/proc/self/fd");
    for (const struct dirent *it; (it = readdir(descriptors));) fprintf(out, "%s ", it->d_name);
    closedir(descriptors);
    fprintf(out, "children %d\n", waitpid(-1, NULL, WNOHANG));
    fprintf(out, "dxc %d, ", dlsym(RTLD_DEFAULT, "DxcCreateInstance") != NULL);
    fprintf(out, "error %d, ", dlerror() != NULL);
    // RTLD_NEXT starts after the caller, which must still be this program and not the hook.
    fprintf(out, "next %d\n", dlsym(RTLD_NEXT, "dlsym") == dlsym(RTLD_DEFAULT, "dlsym"));
}

static void optimise_by(void *plugin) {
    ((void (*)(shaderc_compile_options_t))dlsym(plugin, "optimise"))(options);
}

static void step(char *word) {
    char *value = strchr(word, '=');
    if (!value) return compile(word);
    *value++ = 0;
    if (!strcmp(word, "function")) function = value;
    else if (!strcmp(word, "setters")) each_setter(value, 0), each_setter(value, 1);
    else if (!strcmp(word, "threads")) threads_and_forks(value);
    else if (!strcmp(word, "state")) print_state();
    else if (!strcmp(word, "rounding")) _MM_SET_ROUNDING_MODE(_MM_ROUND_UP);
    else if (!strcmp(word, "options")) API(compile_options_release)(options), options = NULL;
    else if (!strcmp(word, "clone")) options = API(compile_options_clone)(options);
    else if (!strcmp(word, "run")) fflush(out), fprintf(out, "ran %d\n", system(value));
    else if (!strcmp(word, "deep")) optimise_by(dlopen(value, RTLD_NOW | RTLD_DEEPBIND));
    else if (!strcmp(word, "plugin")) optimise_by(dlopen(value, RTLD_NOW));
#ifndef WITHOUT_INVERT_Y
    else if (!strcmp(word, "invert")) SET(invert_y, 1);
#endif
    else API(compile_options_add_macro_definition)(options, word, strlen(word), value, strlen(value));
    value[-1] = '=';
}

int main(int argc, char **argv) {
    out = stdout;
    compiler = API(compiler_initialize)();
    new_options();
    for (int i = 1; i < argc; i++) step(argv[i]);
    API(compile_options_release)(options);
    API(compiler_release)(compiler);
    options = NULL;
    return fflush(out);
}
