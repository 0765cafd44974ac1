/* Compiles one shader from memory and prints its assembly.
 *
 *   cc build.c $(pkg-config --cflags --libs shadercache) -o build && ./build */
#include <shadercache.h>
#include <stdio.h>

static const char source[] = "#version 450\nlayout(local_size_x = 8) in;\nvoid main() {}\n";

int main(void) {
    shadercache_client *client = shadercache_open(true);
    shadercache_shader shader = {
        .source = source,
        .source_size = sizeof source - 1,
        .stage = SHADERCACHE_COMPUTE,
        .spirv = SHADERCACHE_SPIRV_1_3,
        .vulkan = SHADERCACHE_VULKAN_1_1,
        .strip = true,
        .validate = true,
    };
    shadercache_reply *built = shadercache_build(client, &shader);
    bool ok = built->verdict == SHADERCACHE_OK;
    fputs(built->log, stderr);
    if (ok) {
        printf("; %s, %zu bytes\n", built->hit ? "hit" : "miss", built->size);
        shadercache_reply *text = shadercache_disassemble(client, built->data, built->size);
        fputs(text->data, stdout);
        shadercache_free(text);
    }
    shadercache_free(built);
    shadercache_close(client);
    return ok ? 0 : 1;
}
