/* Builds compute shaders for Vulkan 1.2 on one stream of the C library, for bench/table.py.
 *
 *   build_files SOURCE OUTPUT [SOURCE OUTPUT]... */
#include <shadercache.h>
#include <stdio.h>
#include <stdlib.h>

static void require(bool condition, const char *subject) {
    if (condition) return;
    fprintf(stderr, "failed: %s\n", subject);
    exit(1);
}

static shadercache_shader read_shader(const char *path) {
    FILE *file = fopen(path, "r");
    require(file != NULL, path);
    char *source = NULL;
    size_t room = 0;
    const ssize_t size = getdelim(&source, &room, '\0', file);
    require(size > 0 && fclose(file) == 0, path);
    return (shadercache_shader){source, size, .stage = SHADERCACHE_COMPUTE, .spirv = SHADERCACHE_SPIRV_1_5};
}

int main(int argc, char **argv) {
    const size_t count = argc / 2;
    shadercache_shader shaders[count];
    shadercache_reply *replies[count];
    for (size_t at = 0; at < count; ++at) shaders[at] = read_shader(argv[2 * at + 1]);
    shadercache_client *client = shadercache_open(true);
    shadercache_build_many(client, shaders, count, replies);
    for (size_t at = 0; at < count; ++at) {
        require(replies[at]->verdict == SHADERCACHE_OK, replies[at]->log);
        const char *path = argv[2 * at + 2];
        FILE *file = fopen(path, "w");
        require(file && fwrite(replies[at]->data, replies[at]->size, 1, file) == 1 && fclose(file) == 0, path);
        shadercache_free(replies[at]);
    }
    shadercache_close(client);
}
