// Compiles with libshaderc from memory, and prints a checksum of the results. It knows no cache.
// Each line of standard input is one shader: its file, then -O and -DNAME=VALUE, with tabs between.
#define _GNU_SOURCE
#include <shaderc/shaderc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Reads each file once.
static shaderc_include_result *file(const char *name) {
    static shaderc_include_result files[2048];
    shaderc_include_result *it = files;
    while (it->source_name && strcmp(it->source_name, name)) it++;
    if (it->source_name) return it;
    FILE *stream = fopen(name, "rb");
    char *text = NULL;
    size_t room = 0;
    ssize_t length = stream ? getdelim(&text, &room, 0, stream) : -1;
    if (length < 0 || it == files + 2047) abort();
    fclose(stream);
    *it = (shaderc_include_result){strdup(name), strlen(name), text, length, NULL};
    return it;
}

static shaderc_include_result *resolve(void *data, const char *name, int type, const char *from, size_t depth) {
    return file(name);
}

static void release(void *data, shaderc_include_result *result) {}

int main(void) {
    shaderc_compiler_t compiler = shaderc_compiler_initialize();
    unsigned long sum = 0;
    for (char line[8192]; fgets(line, sizeof line, stdin);) {
        const shaderc_include_result *source = file(strtok(line, "\t\n"));
        shaderc_compile_options_t options = shaderc_compile_options_initialize();
        shaderc_compile_options_set_target_env(options, shaderc_target_env_vulkan, shaderc_env_version_vulkan_1_2);
        shaderc_compile_options_set_include_callbacks(options, resolve, release, NULL);
        for (const char *word; (word = strtok(NULL, "\t\n"));) {
            const char *value = strchrnul(word, '=');
            if (word[1] == 'O')
                shaderc_compile_options_set_optimization_level(options, shaderc_optimization_level_performance);
            else
                shaderc_compile_options_add_macro_definition(options, word + 2, value - word - 2, value + !!*value, strlen(value + !!*value));
        }
        shaderc_shader_kind kind = strstr(line, ".frag") ? shaderc_fragment_shader : shaderc_compute_shader;
        shaderc_compilation_result_t result = shaderc_compile_into_spv(
            compiler, source->content, source->content_length, kind, source->source_name, "main", options);
        if (shaderc_result_get_compilation_status(result)) return fputs(shaderc_result_get_error_message(result), stderr), 1;
        const unsigned *words = (const void *)shaderc_result_get_bytes(result);
        for (size_t at = 0, end = shaderc_result_get_length(result) / 4; at < end; at++) sum = sum * 31 + words[at];
        shaderc_result_release(result);
        shaderc_compile_options_release(options);
    }
    printf("%lx\n", sum);
}
