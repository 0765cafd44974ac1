/* Preloaded into the user's own compiler, to make it a persistent worker: it stays alive, and its
 * main is called once for each job.
 *
 * The daemon is at the other end of standard output. A frame is a 32-bit tag, a 32-bit length
 * and that many bytes; src/persistent/wire.rs lists the tags. Every file that a job opens comes
 * from the daemon, and every file that it writes goes there. */
#define _GNU_SOURCE
#include "globals.h"
#include "optimiser.h"
#include "parent.h"
#include "poison.h"
#include "sandbox.h"
#include "slabs.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <search.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))

enum tag { READY, JOB, OPEN, CONTENT, ABSENT, WRITTEN, STDOUT, STDERR, DONE, REOPEN, MODULE, OPTIMISED, FORESEEN };

typedef int (*main_function)(int, char **, char **);

/* A file of the running job. */
struct file {
    char *path;
    char *content; /* of an input; NULL if it is absent */
    uint32_t size;
    int written; /* of an output: its descriptor; otherwise -1 */
    struct file *next;
};

static main_function compiler_main;
static const char *ready_file, *options_file, *working_folder;
static bool reentrant, in_job;
static int daemon_socket;
static size_t max_module_bytes;
static void *files_by_path;
static struct file *first_file, **last_file = &first_file;

/* The daemon takes a closed socket for a crash, and runs the job another way. */
static void require(bool condition) {
    if (!condition) _exit(125);
}

static void *allocate(size_t size) {
    void *memory = malloc(size);
    require(memory != NULL);
    return memory;
}

static void write_all(int descriptor, const char *bytes, size_t size) {
    while (size > 0) {
        ssize_t done = write(descriptor, bytes, size);
        require(done > 0);
        bytes += done;
        size -= (size_t)done;
    }
}

static void read_all(void *buffer, size_t size) {
    for (char *bytes = buffer; size > 0;) {
        ssize_t done = read(daemon_socket, bytes, size);
        require(done > 0);
        bytes += done;
        size -= (size_t)done;
    }
}

/* Frames are gathered until the daemon has to act, so that it wakes only once. */
static char *outbox;
static size_t outbox_size;

static char *add_frame(enum tag tag, size_t size) {
    require(size <= UINT32_MAX);
    const uint32_t head[2] = {tag, (uint32_t)size};
    char *grown = realloc(outbox, outbox_size + sizeof head + size);
    require(grown != NULL);
    outbox = grown;
    char *body = mempcpy(outbox + outbox_size, head, sizeof head);
    outbox_size += sizeof head + size;
    return body;
}

static void send_frames(enum tag last, const void *bytes, size_t size) {
    memcpy(add_frame(last, size), bytes, size);
    write_all(daemon_socket, outbox, outbox_size);
    outbox_size = 0;
}

/* The bytes are followed by a zero, and are the caller's to free. */
static enum tag receive_frame(char **bytes, uint32_t *size) {
    uint32_t head[2] = {0};
    read_all(head, sizeof head);
    *size = head[1];
    *bytes = allocate((size_t)*size + 1);
    read_all(*bytes, *size);
    (*bytes)[*size] = '\0';
    return head[0];
}

/* Adds a frame of `prefix` and what the descriptor's file holds, and empties that file. */
static void take_file(enum tag tag, const char *prefix, size_t prefix_size, int descriptor) {
    off_t size = lseek(descriptor, 0, SEEK_END);
    require(size >= 0);
    char *body = mempcpy(add_frame(tag, prefix_size + (size_t)size), prefix, prefix_size);
    if (size == 0) return;
    require(pread(descriptor, body, (size_t)size, 0) == size);
    require(ftruncate(descriptor, 0) == 0 && lseek(descriptor, 0, SEEK_SET) == 0);
}

static int memory_file(void) {
    int descriptor = memfd_create("shadercache", 0);
    require(descriptor >= 0);
    return descriptor;
}

static void capture_output(void) {
    for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++) {
        const int descriptor = memory_file();
        require(dup2(descriptor, stream) >= 0 && close(descriptor) == 0);
    }
}

static int compare_paths(const void *a, const void *b) {
    return strcmp(((const struct file *)a)->path, ((const struct file *)b)->path);
}

static struct file *add_file(const char *path) {
    struct file *file = allocate(sizeof *file);
    *file = (struct file){.path = strcpy(allocate(strlen(path) + 1), path), .written = -1};
    *last_file = file;
    last_file = &file->next;
    return file;
}

static FILE *open_output(const char *path, const char *mode) {
    /* To append, the old content would be needed. */
    require(mode[0] == 'w');
    struct file *file = add_file(path);
    file->written = memory_file();
    return fdopen(dup(file->written), mode);
}

/* Takes in files that the job may open later, so that it need not wait for them. */
static void add_foreseen(const char *next, const char *end) {
    while (next < end) {
        uint32_t size;
        memcpy(&size, next, sizeof size);
        struct file *file = add_file(next + sizeof size);
        next += sizeof size + strlen(file->path) + 1;
        if (size != UINT32_MAX) {
            file->content = memcpy(allocate((size_t)size + 1), next, size);
            file->size = size;
            next += size;
        }
        require(tsearch(file, &files_by_path, compare_paths) != NULL);
    }
}

static void fetch(struct file *file) {
    send_frames(OPEN, file->path, strlen(file->path));
    enum tag answer;
    while ((answer = receive_frame(&file->content, &file->size)) == FORESEEN) {
        add_foreseen(file->content, file->content + file->size);
        free(file->content);
    }
    if (answer == ABSENT) {
        free(file->content);
        file->content = NULL;
    }
}

/* Making a file costs ten times as much as filling one, so one file serves every input that is
 * opened after the last one was closed. The sandbox lets no mapping of it outlive that. */
static int descriptor_of(const struct file *input) {
    static int shared = -1, lent = -1;
    static uint32_t shared_size;
    const bool is_in_use = lent >= 0 && fcntl(lent, F_GETFL) >= 0;
    const int descriptor = is_in_use || shared < 0 ? memory_file() : shared;
    require(pwrite(descriptor, input->content, input->size, 0) == (ssize_t)input->size);
    if (is_in_use) return descriptor;
    shared = descriptor;
    if (input->size < shared_size) require(ftruncate(shared, input->size) == 0);
    shared_size = input->size;
    require(lseek(shared, 0, SEEK_SET) == 0 && (lent = dup(shared)) >= 0);
    return lent;
}

static FILE *open_input(const char *path) {
    struct file wanted = {.path = (char *)path};
    struct file **known = tfind(&wanted, &files_by_path, compare_paths);
    struct file *file = known ? *known : add_file(path);
    if (!known) {
        require(tsearch(file, &files_by_path, compare_paths) != NULL);
        fetch(file);
    } else if (outbox_size < PATH_MAX) {
        /* The daemon records the files and follows the depth of includes, and need not hear of each at once. */
        memcpy(add_frame(REOPEN, strlen(path)), path, strlen(path));
    } else {
        send_frames(REOPEN, path, strlen(path));
    }
    if (!file->content) {
        errno = ENOENT;
        return NULL;
    }
    /* C++ streams read the descriptor under a FILE, so fmemopen would not do. */
    return fdopen(descriptor_of(file), "r");
}

size_t cutoff_bytes(void) { return in_job ? max_module_bytes : 0; }

char *ask_optimised(const char *input, size_t size, uint32_t *module_size) {
    char *module;
    send_frames(MODULE, input, size);
    if (receive_frame(&module, module_size) == CONTENT) return module;
    free(module);
    return NULL;
}

void tell_optimised(const void *module, size_t size) { send_frames(OPTIMISED, module, size); }

size_t printed_bytes(void) {
    fflush(stdout);
    fflush(stderr);
    return (size_t)(lseek(STDOUT_FILENO, 0, SEEK_CUR) + lseek(STDERR_FILENO, 0, SEEK_CUR));
}

static void free_nothing(void *node) { (void)node; }

static void finish_job(int status, bool exiting) {
    const bool is_suspect = has_suspect_flags();
    in_job = false;
    fflush(NULL);
    tdestroy(files_by_path, free_nothing);
    files_by_path = NULL;
    for (struct file *file = first_file, *next; file; file = next) {
        if (file->written >= 0) {
            take_file(WRITTEN, file->path, strlen(file->path) + 1, file->written);
            close(file->written);
        }
        next = file->next;
        free(file->content);
        free(file->path);
        free(file);
    }
    first_file = NULL;
    last_file = &first_file;
    take_file(STDOUT, "", 0, STDOUT_FILENO);
    take_file(STDERR, "", 0, STDERR_FILENO);
    const uint8_t done[3] = {(uint8_t)status, exiting, is_suspect};
    send_frames(DONE, done, sizeof done);
}

/* Registered first, so it runs after the compiler's own destructors. */
static void finish_at_exit(int status, void *unused) {
    (void)unused;
    if (in_job) finish_job(status, reentrant);
    _exit(0);
}

/* `words` are the working folder, the number for cutoff_bytes and the arguments, each ended by a zero. */
static int call_main(char *words, uint32_t size) {
    char **arguments = allocate(((size_t)size + 1) * sizeof *arguments);
    int count = 0;
    for (char *word = words; word < words + size; word += strlen(word) + 1) arguments[count++] = word;
    arguments[count] = NULL;
    working_folder = arguments[0];
    max_module_bytes = strtoull(arguments[1], NULL, 10);
    in_job = true;
    clear_suspect_flags();
    int status = compiler_main(count - 2, arguments + 2, environ);
    free(arguments);
    return status;
}

static _Noreturn void serve(void) {
    /* What the compiler printed on its way here, a new process would print for each job. */
    fflush(NULL);
    require(lseek(STDOUT_FILENO, 0, SEEK_END) == 0 && lseek(STDERR_FILENO, 0, SEEK_END) == 0);
    /* The folder of the warm-up would keep its mount busy. */
    require(chdir("/") == 0);
    /* The first allocation reads the kernel's huge-page settings. */
    outbox = allocate(1);
    send_frames(READY, "", 0);
    daemon_socket = fork_workers(daemon_socket);
    capture_output();
    if (reentrant) use_slabs();
    const pid_t worker = getpid();
    send_frames(READY, &worker, sizeof worker);
    require(enter_sandbox() == 0);
    for (;;) {
        char *words;
        uint32_t size;
        require(receive_frame(&words, &size) == JOB);
        if (reentrant) {
            finish_job(call_main(words, size), false);
        } else {
            pid_t child = fork();
            if (child == 0) exit(call_main(words, size));
            int status = 0;
            require(child > 0 && waitpid(child, &status, 0) == child && status == 0);
        }
        free(words);
    }
}

EXPORT FILE *fopen(const char *path, const char *mode) {
    if (in_job) return mode[0] == 'r' && !strchr(mode, '+') ? open_input(path) : open_output(path, mode);
    if (options_file && strcmp(path, options_file) == 0) note_parsed_options();
    /* An include comes with a folder in front. */
    if (ready_file && strcmp(basename(path), ready_file) == 0) {
        forget_options();
        serve();
    }
    FILE *(*real_fopen)(const char *, const char *) = dlsym(RTLD_NEXT, "fopen64");
    return real_fopen(path, mode);
}

EXPORT FILE *fopen64(const char *path, const char *mode) { return fopen(path, mode); }

EXPORT char *getcwd(char *buffer, size_t size) {
    if (!in_job) return ((char *(*)(char *, size_t))dlsym(RTLD_NEXT, "getcwd"))(buffer, size);
    /* A compiler that lives on could keep the answer for a job in another folder. */
    require(!reentrant);
    const size_t needed = strlen(working_folder) + 1;
    if (size < needed && (buffer || size > 0)) {
        errno = ERANGE;
        return NULL;
    }
    return strcpy(buffer ? buffer : allocate(needed + size), working_folder);
}

static int start(int count, char **arguments, char **environment) {
    if (count <= 1) serve();
    if (options_file) remember_globals();
    compiler_main(count, arguments, environment);
    return 125;
}

EXPORT int __libc_start_main(main_function main, int count, char **arguments, void *init, void *fini,
                             void *loader_fini, void *stack_end) {
    compiler_main = main;
    /* Process lists would show the loader's name. */
    prctl(PR_SET_NAME, basename(arguments[0]));
    ready_file = getenv("SHADERCACHE_READY_FILE");
    options_file = getenv("SHADERCACHE_OPTIONS_FILE");
    reentrant = getenv("SHADERCACHE_REENTRANT") != NULL;
    daemon_socket = dup(STDOUT_FILENO);
    capture_output();
    on_exit(finish_at_exit, NULL);
    int (*real_start)(main_function, int, char **, void *, void *, void *, void *) =
        dlsym(RTLD_NEXT, "__libc_start_main");
    return real_start(start, count, arguments, init, fini, loader_fini, stack_end);
}
