/* Runs glslc's own command line on a source in memory, with an include callback.
 *
 *   cc compile.c $(pkg-config --cflags --libs shadercache) -o compile && ./compile */
#include <shadercache.h>
#include <stdio.h>
#include <string.h>

static const char source[] = "#version 450\n#include \"size.h\"\nvoid main() {}\n";
static const char header[] = "layout(local_size_x = SIZE) in;\n";

static void include(void *user, const char *path, shadercache_answer *answer) {
    (void)user;
    if (strcmp(path, "size.h") == 0) shadercache_answer_set(answer, header, sizeof header - 1);
}

int main(void) {
    shadercache_client *client = shadercache_open(true);
    const char *command[] = {"glslc", "-DSIZE=8", "a.comp", "-o", "a.spv", NULL};
    shadercache_file file = {"a.comp", source, sizeof source - 1};
    shadercache_request request = {
        .struct_size = sizeof request,
        .command = command,
        .files = &file,
        .file_count = 1,
        .include = include,
    };
    shadercache_result *result = shadercache_compile(client, &request);
    bool ok = result->verdict == SHADERCACHE_OK;
    fprintf(stderr, "%s%s", (const char *)result->standard_error.data, result->message);
    if (ok) printf("%s, %zu bytes\n", result->hit ? "hit" : "miss", result->outputs[0].size);
    shadercache_result_free(result);
    shadercache_close(client);
    return ok ? 0 : 1;
}
