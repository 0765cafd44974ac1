// A test harness in miniature. Several processes of several threads run the same generated compute
// shaders on Mesa's software Vulkan driver. With a daemon, each shader is compiled once in all;
// without one, each process compiles by itself.
//
//   c++ -std=c++20 -pthread harness.cpp $(pkg-config --cflags --libs shadercache vulkan) -o harness
//   ./harness PROCESSES THREADS CASES
#include "cts_types.hpp"
#include "device.hpp"

#include <shadercache_cts.hpp>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <thread>

namespace {

constexpr uint32_t INVOCATIONS = 16;

struct Tally {
    std::atomic<int> passed, hits, misses, own;
};

std::string source_of(uint32_t factor) {
    return "#version 450\nlayout(local_size_x = " + std::to_string(INVOCATIONS) +
           ") in;\nlayout(binding = 0) buffer Out { uint numbers[]; };\n"
           "void main() { uint i = gl_LocalInvocationIndex; numbers[i] = i * " +
           std::to_string(factor) + "u + 1u; }\n";
}

// The harness's own compiler. A real one links glslang; this one runs glslc between two memory files.
std::vector<uint32_t> compile_alone(const std::string &source) {
    int input = memfd_create("source", MFD_CLOEXEC), output = memfd_create("binary", MFD_CLOEXEC);
    Scope files;
    files.defer([=] { close(input), close(output); });
    posix_spawn_file_actions_t streams;
    posix_spawn_file_actions_init(&streams);
    files.defer([&streams] { posix_spawn_file_actions_destroy(&streams); });
    posix_spawn_file_actions_adddup2(&streams, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&streams, output, STDOUT_FILENO);

    const char *command[] = {"glslc", "-fshader-stage=comp", "-", "-o", "-", nullptr};
    pid_t glslc;
    int status = -1;
    if (pwrite(input, source.data(), source.size(), 0) == ssize_t(source.size()) &&
        posix_spawnp(&glslc, "glslc", &streams, nullptr, const_cast<char **>(command), environ) == 0)
        waitpid(glslc, &status, 0);
    std::vector<uint32_t> spirv(lseek(output, 0, SEEK_END) / sizeof(uint32_t));
    if (status != 0 || pread(output, spirv.data(), spirv.size() * sizeof(uint32_t), 0) <= 0)
        throw std::runtime_error("glslc failed");
    return spirv;
}

// As the CTS's buildProgram would: the cache first, and its own compiler for all that the cache leaves.
std::vector<uint32_t> compile(shadercache_client *client, const std::string &source, Tally &tally) {
    GlslSource program;
    program.sources[SHADERCACHE_COMPUTE].push_back(source);
    ProgramInfo info;
    if (auto built = shadercache::cts::build(program, &info, CommandLine(), client)) {
        ++(built.hit ? tally.hits : tally.misses);
        return built.words;
    }
    ++tally.own;
    return compile_alone(source);
}

void run_case(shadercache_client *client, Device &device, uint32_t factor, Tally &tally) try {
    auto numbers = device.run(compile(client, source_of(factor), tally), INVOCATIONS);
    for (uint32_t i = 0; i < INVOCATIONS; ++i)
        if (numbers[i] != i * factor + 1) throw std::runtime_error("wrong result");
    ++tally.passed;
} catch (const std::exception &error) {
    fprintf(stderr, "case %u: %s\n", factor, error.what());
}

int run_shard(int threads, int cases) try {
    shadercache_client *client = shadercache_open(/* start = */ false);
    Device device;
    Tally tally;
    std::atomic<int> next;
    std::vector<std::jthread> workers;
    for (int thread = 0; thread < threads; ++thread)
        workers.emplace_back([&] {
            for (int number; (number = next++) < cases;) run_case(client, device, number, tally);
        });
    workers.clear();
    shadercache_close(client);
    printf("passed %d, hits %d, misses %d, compiled alone %d\n", tally.passed.load(),
           tally.hits.load(), tally.misses.load(), tally.own.load());
    return tally.passed == cases ? 0 : 1;
} catch (const std::exception &error) {
    fprintf(stderr, "%s\n", error.what());
    return 1;
}

} // namespace

int main(int argc, char **argv) {
    if (argc != 4) {
        fputs("usage: harness PROCESSES THREADS CASES\n", stderr);
        return 2;
    }
    int remaining = atoi(argv[1]);
    for (int shard = remaining; shard > 0; --shard)
        if (fork() == 0) return run_shard(atoi(argv[2]), atoi(argv[3]));
    for (int status; wait(&status) > 0;) remaining -= status == 0;
    return remaining == 0 ? 0 : 1;
}
