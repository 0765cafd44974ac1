/* Uses and misuses shadercache_compile and its other forms. argv[1] is a glslc that can hang. */
#include <semaphore.h>
#include <shadercache.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define REQUIRE(condition) ((condition) ? (void)0 : (puts(#condition), exit(1)))

static const char source[] = "#version 310 es\n#include \"a.h\"\n", header[] = "void main() {}\n";
static const char *const glslc[] = {"glslc", "a.vert", "-o", "a.spv", "-MD", NULL};

static void expect(shadercache_result *result, int verdict, const char *said) {
    if (result->verdict != verdict || !strstr(result->message, said)) {
        printf("wanted %d `%s`, got %d `%s`\n", verdict, said, result->verdict, result->message);
        exit(1);
    }
    shadercache_result_free(result);
}

struct ending {
    sem_t has_ended;
    shadercache_result *result;
};

static void done(void *user, shadercache_result *result) {
    struct ending *ending = user;
    ending->result = result;
    sem_post(&ending->has_ended);
}

static shadercache_result *wait_for(struct ending *ending) {
    sem_wait(&ending->has_ended);
    return ending->result;
}

static bool note_verdict(void *user, size_t index, shadercache_result *result) {
    ((int *)user)[index] += result->verdict;
    shadercache_result_free(result);
    return true;
}

static bool stop_at_once(void *user, size_t index, shadercache_result *result) {
    note_verdict(user, index, result);
    return false;
}

static void structures_carry_their_size(shadercache_client *client, shadercache_request good) {
    struct {
        shadercache_request request;
        uint64_t later_field;
    } newer = {good, 0};
    newer.request.struct_size = sizeof newer;
    expect(shadercache_compile(client, &newer.request), SHADERCACHE_OK, "");
    newer.later_field = 1;
    expect(shadercache_compile(client, &newer.request), SHADERCACHE_INVALID, "does not have");
    good.struct_size = 0;
    expect(shadercache_compile(client, &good), SHADERCACHE_INVALID, "struct_size");
}

static void bad_arguments_are_results(shadercache_client *client, const shadercache_request *good) {
    expect(shadercache_compile(NULL, good), SHADERCACHE_INVALID, "client is NULL");
    expect(shadercache_compile(client, NULL), SHADERCACHE_INVALID, "pointer is NULL");
    shadercache_request bad[] = {*good, *good, *good};
    bad[0].command = NULL;
    bad[1].files = NULL;
    bad[2].priority = 7;
    expect(shadercache_compile(client, &bad[0]), SHADERCACHE_INVALID, "no command");
    expect(shadercache_compile(client, &bad[1]), SHADERCACHE_INVALID, "files are NULL");
    expect(shadercache_compile(client, &bad[2]), SHADERCACHE_INVALID, "7 is not a known priority");
    REQUIRE(!shadercache_table_add(NULL, "a", "", 0));
    shadercache_table_free(NULL);
    shadercache_result_free(NULL);
    shadercache_cancel(NULL);
    shadercache_job_free(NULL);
}

int main(int argc, char **argv) {
    REQUIRE(argc == 2);
    shadercache_options options = {.struct_size = sizeof options, .start = true};
    shadercache_client *client = shadercache_open_with(&options);
    shadercache_table *table = shadercache_table_new();
    REQUIRE(shadercache_table_add(table, "a.h", header, sizeof header - 1));
    shadercache_file file = {"a.vert", source, sizeof source - 1};
    shadercache_request good = {sizeof good, glslc, &file, 1, table};

    shadercache_result *result = shadercache_compile(client, &good);
    REQUIRE(result->struct_size == sizeof *result && result->status == 0 && result->output_count == 2);
    REQUIRE(*(const uint32_t *)result->outputs[0].data == 0x07230203);
    REQUIRE(strcmp(result->outputs[1].data, "a.spv: a.vert a.h\n") == 0);
    REQUIRE(result->input_count == 2 && strcmp(result->inputs[1], "a.h") == 0);
    REQUIRE(strstr(result->program, "/glslc") && strlen(result->toolchain_digest) == 64);
    expect(result, SHADERCACHE_OK, "");
    structures_carry_their_size(client, good);
    bad_arguments_are_results(client, &good);

    const char *const faulty[] = {argv[1], "a.frag", "-o", "a.spv", NULL};
    shadercache_file hang = {"a.frag", "hang", 4};
    shadercache_request hangs = {sizeof hangs, faulty, &hang, 1}, late = hangs, rejected = good;
    late.timeout_millis = 100;
    rejected.table = NULL;
    int verdicts[4] = {0}, first[2] = {0};
    const shadercache_request *many[] = {&late, NULL, &rejected, &good}, *two[] = {&hangs, &good};
    shadercache_compile_many(client, many, 4, note_verdict, verdicts);
    REQUIRE(verdicts[0] == SHADERCACHE_TIMED_OUT && verdicts[1] == SHADERCACHE_INVALID);
    REQUIRE(verdicts[2] == SHADERCACHE_REJECTED && verdicts[3] == SHADERCACHE_OK);
    shadercache_compile_many(client, two, 2, stop_at_once, first);
    REQUIRE(first[0] == 0 && first[1] == SHADERCACHE_OK);

    struct ending ending;
    sem_init(&ending.has_ended, 0, 0);
    shadercache_job *job = shadercache_start(client, &hangs, done, &ending);
    shadercache_cancel(job);
    expect(wait_for(&ending), SHADERCACHE_CANCELLED, "cancelled");
    shadercache_job_free(job);
    shadercache_job_free(shadercache_start(client, NULL, done, &ending));
    expect(wait_for(&ending), SHADERCACHE_INVALID, "NULL");

    /* A job keeps the table as it was when it began. */
    job = shadercache_start(client, &good, done, &ending);
    REQUIRE(shadercache_table_add(table, "a.h", "oops", 4));
    expect(wait_for(&ending), SHADERCACHE_OK, "");
    shadercache_job_free(job);
    expect(shadercache_compile(client, &good), SHADERCACHE_REJECTED, "");
    shadercache_table_free(table);

    job = shadercache_start(client, &hangs, done, &ending);
    shadercache_close(client);
    REQUIRE(sem_trywait(&ending.has_ended) == 0);
    expect(ending.result, SHADERCACHE_CANCELLED, "");
    shadercache_job_free(job);

    client = shadercache_open(true);
    expect(shadercache_compile(client, &rejected), SHADERCACHE_REJECTED, "");
    pid_t child = fork();
    for (int round = 0; round < 10; ++round)
        expect(shadercache_compile(client, &rejected), SHADERCACHE_REJECTED, "");
    shadercache_close(client);
    if (child == 0) return 0;
    int status = -1;
    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
    puts("done");
}
