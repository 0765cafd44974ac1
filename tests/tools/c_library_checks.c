/* Misuses the C library, forks with it, and outlives its daemon. argv[1] is `shadercache`. */
#include <assert.h>
#include <shadercache.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static void expect(shadercache_reply *reply, int verdict, const char *said) {
    if (reply->verdict != verdict || !strstr(verdict == SHADERCACHE_OK ? reply->data : reply->log, said)) {
        fprintf(stderr, "wanted %d `%s`, got %d `%s`\n", verdict, said, reply->verdict, reply->log);
        exit(1);
    }
    shadercache_free(reply);
}

static void run(const char *program, const char *command) {
    pid_t child = fork();
    if (child == 0) _exit(execl(program, program, command, (char *)NULL));
    int status = -1;
    waitpid(child, &status, 0);
    assert(status == 0);
}

static void bad_arguments_are_replies(shadercache_client *client) {
    expect(shadercache_ping(NULL), SHADERCACHE_INVALID, "client is NULL");
    expect(shadercache_build(client, NULL), SHADERCACHE_INVALID, "shader is NULL");
    expect(shadercache_get(client, NULL, 4), SHADERCACHE_INVALID, "pointer is NULL");
    expect(shadercache_get(client, "key", (size_t)-1), SHADERCACHE_INVALID, "1 GiB");
    expect(shadercache_validate(client, "text", 4, 0, 0), SHADERCACHE_INVALID, "not SPIR-V");
    shadercache_client *nowhere = shadercache_open_url(NULL, NULL);
    expect(shadercache_ping(nowhere), SHADERCACHE_INVALID, "URL is NULL");
    shadercache_close(nowhere);
    shadercache_close(NULL);
    shadercache_free(NULL);
}

static void each_of_many_has_its_own_reply(shadercache_client *client) {
    static const char good[] = "#version 310 es\nvoid main() {}\n";
    shadercache_shader shaders[] = {
        {.source = good, .source_size = sizeof good - 1, .recipe = SHADERCACHE_RECIPE_SIZE},
        {.source = good, .source_size = sizeof good - 3},
        {.source = NULL, .source_size = 1},
        {.source = good, .source_size = sizeof good - 1, .spirv = -1},
    };
    shadercache_reply *replies[4];
    shadercache_build_many(client, shaders, 4, replies);
    const shadercache_reply *built = replies[0];
    assert(built->optimize_micros > 0 && built->validate_micros > 0 && built->strip_micros == 0);
    assert(*(const uint32_t *)built->data == 0x07230203);
    expect(shadercache_validate(client, built->data, built->size, SHADERCACHE_VULKAN_1_0, 0), SHADERCACHE_OK, "");
    expect(replies[0], SHADERCACHE_OK, "");
    expect(replies[1], SHADERCACHE_REJECTED, "syntax error");
    expect(replies[2], SHADERCACHE_INVALID, "pointer is NULL");
    expect(replies[3], SHADERCACHE_INVALID, "SPIR-V version");
}

static void parent_and_child_share_no_connection(shadercache_client *client) {
    pid_t child = fork();
    const char *own = child ? "parent" : "child";
    expect(shadercache_put(client, own, strlen(own), own, strlen(own)), SHADERCACHE_OK, "");
    for (int round = 0; round < 100; ++round)
        expect(shadercache_get(client, own, strlen(own)), SHADERCACHE_OK, own);
    if (child == 0) {
        shadercache_close(client);
        exit(0);
    }
    int status = -1;
    waitpid(child, &status, 0);
    assert(status == 0);
    expect(shadercache_get(client, "child", 5), SHADERCACHE_OK, "child");
}

int main(int argc, char **argv) {
    assert(argc == 2);
    shadercache_client *client = shadercache_open(true), *passive = shadercache_open(false);
    bad_arguments_are_replies(client);
    each_of_many_has_its_own_reply(client);
    parent_and_child_share_no_connection(client);

    /* The idle connections do not hold up the stop, and writing to them raises no SIGPIPE. */
    expect(shadercache_ping(passive), SHADERCACHE_OK, "");
    run(argv[1], "stop");
    expect(shadercache_ping(passive), SHADERCACHE_FAILED, "no daemon runs");
    expect(shadercache_get(client, "parent", 6), SHADERCACHE_OK, "parent");
    shadercache_close(passive);
    shadercache_close(client);
    puts("done");
}
