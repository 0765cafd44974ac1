/* Times shadercache_compile beside libshaderc in the same process, for bench/library.py.
 *
 *   library_load EVERY FILE... <COMMANDS
 *
 * COMMANDS has one command line of glslc on each line, with tabs between its words. The files are read
 * into memory first. Each line that is printed has a name, a mean and a median in microseconds. */
#include <shaderc/shaderc.h>
#include <shadercache.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MAX_FILES = 1000, MAX_COMMANDS = 5000, MAX_WORDS = 64, ROUNDS = 5 };

static shadercache_file files[MAX_FILES];
static size_t file_count, command_count;
static const char *commands[MAX_COMMANDS][MAX_WORDS];
static shadercache_client *client;

static void require(bool holds, const char *problem) {
    if (holds) return;
    fprintf(stderr, "%s\n", problem);
    exit(1);
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e6 + time.tv_nsec / 1e3;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void report(const char *name, double *times, size_t count) {
    double sum = 0;
    for (size_t at = 0; at < count; ++at) sum += times[at];
    qsort(times, count, sizeof *times, ascending);
    printf("%s %f %f\n", name, sum / count, times[count / 2]);
}

static const shadercache_file *find(const char *path) {
    for (size_t at = 0; at < file_count; ++at)
        if (strcmp(files[at].path, path) == 0) return &files[at];
    return NULL;
}

static shaderc_include_result *resolve(void *user, const char *name, int type, const char *from, size_t depth) {
    static shaderc_include_result results[MAX_FILES];
    const shadercache_file *file = find(name);
    require(file, name);
    results[file - files] = (shaderc_include_result){file->path, strlen(file->path), file->data, file->size};
    return &results[file - files];
}

static void release(void *user, shaderc_include_result *result) {}

static shaderc_compilation_result_t with_libshaderc(shaderc_compiler_t compiler, const char **command) {
    shaderc_compile_options_t options = shaderc_compile_options_initialize();
    shaderc_compile_options_set_include_callbacks(options, resolve, release, NULL);
    const shadercache_file *source = NULL;
    for (const char **word = command + 1; *word; ++word) {
        unsigned minor;
        if (strcmp(*word, "-O") == 0) {
            shaderc_compile_options_set_optimization_level(options, shaderc_optimization_level_performance);
        } else if (sscanf(*word, "--target-env=vulkan1.%u", &minor) == 1) {
            shaderc_compile_options_set_target_env(options, shaderc_target_env_vulkan, 1u << 22 | minor << 12);
        } else if (strncmp(*word, "-D", 2) == 0) {
            size_t length = strcspn(*word, "=");
            const char *value = *word + length + ((*word)[length] == '=');
            shaderc_compile_options_add_macro_definition(options, *word + 2, length - 2, value, strlen(value));
        } else if (!source && **word != '-') {
            source = find(*word);
        }
    }
    if (!source) abort();
    shaderc_compilation_result_t result = shaderc_compile_into_spv(
        compiler, source->data, source->size, shaderc_compute_shader, source->path, "main", options);
    shaderc_compile_options_release(options);
    return result;
}

static shadercache_result *with_cache(shadercache_request request, const char **command, bool is_hit) {
    request.command = command;
    shadercache_result *result = shadercache_compile(client, &request);
    require(result->verdict == SHADERCACHE_OK, result->standard_error.data);
    require(result->hit == is_hit && !*result->message, "a hit or a miss was not expected");
    return result;
}

/* The two take turns. The first command only builds the tables, in both. */
static void time_misses(shadercache_request request, size_t every) {
    static double theirs[MAX_COMMANDS], ours[MAX_COMMANDS];
    shaderc_compiler_t compiler = shaderc_compiler_initialize();
    size_t count = 0;
    for (size_t at = 0; at < command_count; at += every, ++count) {
        double start = now();
        shaderc_compilation_result_t bare = with_libshaderc(compiler, commands[at]);
        double between = now();
        shadercache_result *result = with_cache(request, commands[at], false);
        ours[count] = now() - between;
        theirs[count] = between - start;
        const shadercache_file *spirv = &result->outputs[result->output_count - 1];
        require(spirv->size == shaderc_result_get_length(bare) &&
                    memcmp(spirv->data, shaderc_result_get_bytes(bare), spirv->size) == 0,
                "the results differ");
        shaderc_result_release(bare);
        shadercache_result_free(result);
    }
    report("library", theirs + 1, count - 1);
    report("miss", ours + 1, count - 1);
}

static bool discard(void *user, size_t index, shadercache_result *result) {
    shadercache_result_free(result);
    return true;
}

static double stream(shadercache_request request) {
    static shadercache_request requests[MAX_COMMANDS];
    static const shadercache_request *pointers[MAX_COMMANDS];
    for (size_t at = 0; at < command_count; ++at) {
        request.command = commands[at];
        requests[at] = request;
        pointers[at] = &requests[at];
    }
    double start = now();
    shadercache_compile_many(client, pointers, command_count, discard, NULL);
    return (now() - start) / command_count;
}

/* Hits take turns with empty calls, so that both meet the same machine. */
static void time_hits(const char *name, shadercache_request request) {
    static double hits[ROUNDS * MAX_COMMANDS], empty[ROUNDS * MAX_COMMANDS];
    size_t count = ROUNDS * command_count;
    for (size_t at = 0; at < count; ++at) {
        double start = now();
        shadercache_result_free(with_cache(request, commands[at % command_count], true));
        double between = now();
        shadercache_free(shadercache_ping(client));
        empty[at] = now() - between;
        hits[at] = between - start;
    }
    report(name, hits, count);
    printf("empty-");
    report(name, empty, count);
}

static void include(void *user, const char *path, shadercache_answer *answer) {
    const shadercache_file *file = find(path);
    if (file) shadercache_answer_set(answer, file->data, file->size);
}

static void read_input(char **paths, shadercache_table *table) {
    size_t room = 0;
    for (; *paths; ++paths) {
        FILE *file = fopen(*paths, "r");
        if (!file) abort();
        char *text = NULL;
        size_t size = getdelim(&text, &room, '\0', file);
        files[file_count++] = (shadercache_file){*paths, text, size};
        shadercache_table_add(table, *paths, text, size);
        fclose(file);
    }
    for (char *line = NULL; getline(&line, &room, stdin) > 0; line = NULL) {
        const char **word = commands[command_count++];
        for (*word = strtok(line, "\t\n"); *word;) *++word = strtok(NULL, "\t\n");
    }
}

int main(int argc, char **argv) {
    require(argc > 2, "usage: library_load EVERY FILE... <COMMANDS");
    client = shadercache_open(false);
    shadercache_table *table = shadercache_table_new();
    read_input(argv + 2, table);
    /* Nothing is in this folder, so all comes from memory. */
    shadercache_request plain = {.struct_size = sizeof plain, .working_folder = "/memory"};
    shadercache_request tabled = plain, called = plain;
    tabled.table = table;
    called.include = include;
    time_misses(tabled, atoi(argv[1]));
    stream(tabled);
    time_hits("table", tabled);
    time_hits("callback", called);
    double streams[ROUNDS];
    for (int round = 0; round < ROUNDS; ++round) streams[round] = stream(tabled);
    report("stream", streams, ROUNDS);
    shadercache_table_free(table);
    shadercache_close(client);
}
