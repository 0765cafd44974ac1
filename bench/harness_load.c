/* Times the C library for bench/harness.py.
 *
 *   harness_load stream  TEMPLATE DISTINCT COUNT   seconds for COUNT builds on one stream
 *   harness_load refused TEMPLATE DISTINCT COUNT   the same, for calls that the daemon refuses at sight
 *   harness_load checked TEMPLATE DISTINCT COUNT   the same, with stripping and validation
 *   harness_load calls   TEMPLATE DISTINCT COUNT   median nanoseconds of a hit, then of an empty call
 *
 * Shader N is the text TEMPLATE with N in place of its `@@@@@@`. */
#include <shadercache.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { SLICE = 1000 };

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static void *allocate(size_t count, size_t size) {
    void *memory = calloc(count, size);
    if (!memory) abort();
    return memory;
}

static void expect(shadercache_reply *reply, int verdict) {
    if (reply->verdict != verdict) {
        fprintf(stderr, "verdict %d: %s\n", reply->verdict, reply->log);
        exit(1);
    }
    shadercache_free(reply);
}

static shadercache_shader numbered(const char *template, int number) {
    char *source = allocate(strlen(template) + 1, 1), digits[16];
    snprintf(digits, sizeof digits, "%6d", number);
    memcpy(strstr(strcpy(source, template), "@@@@@@"), digits, 6);
    return (shadercache_shader){source, strlen(source), .stage = SHADERCACHE_FRAGMENT};
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *times, int count) {
    qsort(times, count, sizeof *times, ascending);
    return times[count / 2];
}

/* The two kinds take turns, so that both meet the same machine. */
static void time_calls(shadercache_client *client, const shadercache_shader *shaders, int count) {
    double *hits = allocate(count, sizeof *hits), *empty = allocate(count, sizeof *empty);
    for (int at = 0; at < count; ++at) {
        double start = now();
        expect(shadercache_build(client, &shaders[at]), SHADERCACHE_OK);
        double between = now();
        expect(shadercache_ping(client), SHADERCACHE_OK);
        empty[at] = now() - between;
        hits[at] = between - start;
    }
    printf("%f %f\n", median(hits, count) * 1e9, median(empty, count) * 1e9);
    free(hits);
    free(empty);
}

static void time_stream(shadercache_client *client, const shadercache_shader *shaders, int count, int verdict) {
    static shadercache_reply *replies[SLICE];
    double start = now();
    for (int done = 0; done < count; done += SLICE) {
        int length = count - done < SLICE ? count - done : SLICE;
        shadercache_build_many(client, shaders + done, length, replies);
        for (int at = 0; at < length; ++at) expect(replies[at], verdict);
    }
    printf("%f\n", now() - start);
}

int main(int argc, char **argv) {
    if (argc != 5) return 2;
    int distinct = atoi(argv[3]), count = atoi(argv[4]);
    bool refused = !strcmp(argv[1], "refused"), checked = !strcmp(argv[1], "checked");
    shadercache_shader *shaders = allocate(count, sizeof *shaders);
    for (int at = 0; at < count; ++at) {
        shaders[at] = at < distinct ? numbered(argv[2], at) : shaders[at % distinct];
        shaders[at].strip = shaders[at].validate = checked;
        shaders[at].spirv = refused ? -1 : SHADERCACHE_SPIRV_1_0;
    }
    shadercache_client *client = shadercache_open(false);
    if (!strcmp(argv[1], "calls"))
        time_calls(client, shaders, count);
    else
        time_stream(client, shaders, count, refused ? SHADERCACHE_INVALID : SHADERCACHE_OK);
    shadercache_close(client);
    free(shaders);
}
