/* Early cutoff: takes the place of spvtools::Optimizer::Run, and asks the daemon whether the same
 * passes have been run on the same module before.
 *
 * The mangled names are those of libstdc++, so a std::vector is known to be three pointers. */
#define _GNU_SOURCE
#include "optimiser.h"
#include "poison.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define RUN "_ZNK8spvtools9Optimizer3RunEPKjmPSt6vectorIjSaIjEEP23spv_optimizer_options_t"
#define GET_PASS_NAMES "_ZNK8spvtools9Optimizer12GetPassNamesEv"

struct vector {
    char *begin, *end, *capacity;
};

typedef bool run_function(const void *optimiser, const uint32_t *words, size_t count, struct vector *out, void *options);

static run_function *real_run;
static struct vector (*get_pass_names)(const void *optimiser);
static void *(*operator_new)(size_t);
static void (*operator_delete)(void *);

/* At the start, so that forks need not repeat it. */
__attribute__((constructor)) static void find_functions(void) {
    real_run = dlsym(RTLD_NEXT, RUN);
    get_pass_names = dlsym(RTLD_NEXT, GET_PASS_NAMES);
    operator_new = dlsym(RTLD_DEFAULT, "_Znwm");
    operator_delete = dlsym(RTLD_DEFAULT, "_ZdlPv");
}

/* The names of the passes, each ended by a line break, then a zero and the module. */
static char *describe(const void *optimiser, const uint32_t *words, size_t count, size_t *size) {
    const struct vector passes = get_pass_names(optimiser);
    const char **first = (const char **)passes.begin, **last = (const char **)passes.end;
    *size = 1 + count * sizeof *words;
    for (const char **name = first; name != last; name++) *size += strlen(*name) + 1;
    char *input = malloc(*size), *end = input;
    if (!input) _exit(125);
    for (const char **name = first; name != last; name++) end = stpcpy(stpcpy(end, *name), "\n");
    *end = '\0';
    memcpy(end + 1, words, count * sizeof *words);
    operator_delete(passes.begin);
    return input;
}

static void assign(struct vector *vector, const char *bytes, size_t size) {
    operator_delete(vector->begin);
    vector->begin = memcpy(operator_new(size), bytes, size);
    vector->end = vector->capacity = vector->begin + size;
}

__attribute__((visibility("default"))) run_function run_optimiser __asm__(RUN);

bool run_optimiser(const void *optimiser, const uint32_t *words, size_t count, struct vector *out, void *options) {
    if (!real_run) _exit(125);
    /* A module that may hold uninitialised memory is not worth storing. */
    if (count * sizeof *words >= cutoff_bytes() || !get_pass_names || has_suspect_flags())
        return real_run(optimiser, words, count, out, options);

    size_t input_size = 0;
    char *input = describe(optimiser, words, count, &input_size);
    uint32_t known_size = 0;
    char *known = ask_optimised(input, input_size, &known_size);
    free(input);
    if (known) {
        assign(out, known, known_size);
        free(known);
        return true;
    }

    const size_t printed = printed_bytes();
    const bool succeeded = real_run(optimiser, words, count, out, options);
    const size_t size = (size_t)(out->end - out->begin);
    /* A cutoff would repeat neither a message nor a flag. */
    const bool is_reusable = succeeded && printed_bytes() == printed && !has_suspect_flags() && size < cutoff_bytes();
    tell_optimised(is_reusable ? out->begin : "", is_reusable ? size : 0);
    return succeeded;
}
