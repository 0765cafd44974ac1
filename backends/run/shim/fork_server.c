/* Preloaded into the user's own compiler, to make it a fork server: it waits before its main, with
 * its libraries loaded, and forks for each client that connects.
 *
 * Standard output is a listening socket. The client is intercept/fork.rs in backends/observe, which
 * describes the messages. */
#define _GNU_SOURCE
#include "fork_server.h"

#include "jobs.h"
#include "single_thread.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The headers of Linux 5.13 and later have it. The number is the same on every processor. */
#ifndef SYS_landlock_restrict_self
#define SYS_landlock_restrict_self 446
#endif

#define EXPORT __attribute__((visibility("default")))

typedef int (*main_function)(int, char **, char **);

struct head {
    uint32_t umask, filter_flags, filter_steps, sandbox_steps, arguments, variables, word_bytes;
};

/* The descriptors that come with a job. Only a sandboxed job has the last. */
enum descriptor { OUTPUT, ERRORS, FOLDER, LIFELINE, LANDLOCK_RULES, DESCRIPTORS };

static main_function compiler_main;
static int client;
static pid_t job;

/* A client takes a closed socket for a crash, and starts a new process. */
static void require(bool condition) {
    if (!condition) _exit(125);
}

static void *receive(size_t size) {
    if (size == 0) return NULL;
    void *bytes = malloc(size);
    require(bytes && recv(client, bytes, size, MSG_WAITALL) == (ssize_t)size);
    return bytes;
}

static struct head receive_head(int given[DESCRIPTORS]) {
    struct head head;
    _Alignas(struct cmsghdr) char room[CMSG_SPACE(DESCRIPTORS * sizeof *given)];
    struct iovec bytes = {&head, sizeof head};
    struct msghdr message = {.msg_iov = &bytes, .msg_iovlen = 1, .msg_control = room, .msg_controllen = sizeof room};
    require(recvmsg(client, &message, MSG_WAITALL | MSG_CMSG_CLOEXEC) == sizeof head);
    /* Short of descriptors, the kernel would drop the rules. */
    struct cmsghdr *control = CMSG_FIRSTHDR(&message);
    require(control && !(message.msg_flags & MSG_CTRUNC));
    const size_t size = control->cmsg_len - CMSG_LEN(0);
    require(size == LANDLOCK_RULES * sizeof *given || size == DESCRIPTORS * sizeof *given);
    given[LANDLOCK_RULES] = -1;
    memcpy(given, CMSG_DATA(control), size);
    return head;
}

static struct sock_fprog receive_filter(uint32_t steps) {
    return (struct sock_fprog){steps, receive(steps * sizeof(struct sock_filter))};
}

static void send_listener(int listener) {
    _Alignas(struct cmsghdr) char room[CMSG_SPACE(sizeof listener)] = {0};
    struct iovec bytes = {&job, sizeof job};
    struct msghdr message = {.msg_iov = &bytes, .msg_iovlen = 1, .msg_control = room, .msg_controllen = sizeof room};
    struct cmsghdr *control = CMSG_FIRSTHDR(&message);
    *control = (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof listener), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(control), &listener, sizeof listener);
    require(sendmsg(client, &message, 0) == sizeof job && close(listener) == 0);
}

/* Takes `count` words, each ended by a zero, from `*words`. */
static char **list_of(char **words, uint32_t count) {
    char **list = calloc((size_t)count + 1, sizeof *list);
    require(list != NULL);
    for (uint32_t i = 0; i < count; i++, *words += strlen(*words) + 1) list[i] = *words;
    return list;
}

/* The job and its children are killed when the client closes its end of this pipe,
 * and no longer with the daemon. */
static void belong_to_client(pid_t client_pid, int lifeline) {
    job = getpid();
    require(setpgid(0, 0) == 0 && fcntl(lifeline, F_SETOWN, -job) == 0);
    require(fcntl(lifeline, F_SETSIG, SIGKILL) == 0 && fcntl(lifeline, F_SETFL, O_ASYNC) == 0);
    /* Yama, where there is one, lets only ancestors read a stopped call's arguments. */
    prctl(PR_SET_PTRACER, client_pid);
}

/* The kernel lets no process look into one that is in a wider sandbox, such as of Landlock. The
 * client makes the same test the other way round. */
static bool can_look_into(pid_t other) {
    char path[32];
    struct stat found;
    snprintf(path, sizeof path, "/proc/%d/root", other);
    return stat(path, &found) == 0;
}

static long install_filter(uint32_t flags, const struct sock_fprog *filter) {
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, filter);
}

static void enforce_landlock(int rules) {
    require(syscall(SYS_landlock_restrict_self, rules, 0) == 0 && close(rules) == 0);
}

static int run_job(pid_t client_pid) {
    require(can_look_into(client_pid));
    int given[DESCRIPTORS];
    const struct head head = receive_head(given);
    const struct sock_fprog filter = receive_filter(head.filter_steps);
    const struct sock_fprog sandbox_filter = receive_filter(head.sandbox_steps);
    char *words = receive(head.word_bytes);
    char **arguments = list_of(&words, head.arguments);
    environ = list_of(&words, head.variables);
    program_invocation_name = arguments[0];
    program_invocation_short_name = basename(arguments[0]);
    umask(head.umask);
    const int nothing = open("/dev/null", O_RDONLY);
    require(dup2(nothing, STDIN_FILENO) >= 0 && close(nothing) == 0 && fchdir(given[FOLDER]) == 0);
    require(dup2(given[OUTPUT], STDOUT_FILENO) >= 0 && dup2(given[ERRORS], STDERR_FILENO) >= 0);
    for (int i = 0; i < LIFELINE; i++) close(given[i]);
    belong_to_client(client_pid, given[LIFELINE]);
    require(signal(SIGCHLD, SIG_DFL) != SIG_ERR && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    if (given[LANDLOCK_RULES] >= 0) enforce_landlock(given[LANDLOCK_RULES]);
    send_listener((int)install_filter(head.filter_flags, &filter));
    /* This filter comes last, as it forbids sending a descriptor. */
    if (sandbox_filter.len > 0) require(install_filter(0, &sandbox_filter) == 0);
    /* The client first sets the limits of this process. */
    free(receive(1));
    return compiler_main((int)head.arguments, arguments, environ);
}

/* Registered first, so it runs after the compiler's own destructors. The client need not wait
 * while the kernel takes the process apart. */
static void finish_at_exit(int status, void *unused) {
    (void)unused;
    fflush(NULL);
    const uint8_t byte = (uint8_t)status;
    if (getpid() == job) require(write(client, &byte, sizeof byte) == sizeof byte);
    _exit(status);
}

static void interrupt_poll(int signal_number) { (void)signal_number; }

/* Waits for a client of this user, and returns its process id. */
static pid_t accept_client(void) {
    for (;;) {
        struct pollfd listener = {.fd = STDOUT_FILENO, .events = POLLIN};
        if (poll(&listener, 1, tend_jobs()) <= 0) continue;
        client = accept4(STDOUT_FILENO, NULL, NULL, SOCK_CLOEXEC);
        require(client >= 0);
        struct ucred peer;
        socklen_t size = sizeof peer;
        if (getsockopt(client, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid()) return peer.pid;
        close(client);
    }
}

bool is_warming_up(void) { return job == 0; }

_Noreturn void serve_clients(void) {
    /* A fork would lack the other threads. */
    require(is_single_threaded() && signal(SIGCHLD, interrupt_poll) != SIG_ERR);
    /* Standard error tells the daemon that clients may connect. */
    require(write(STDERR_FILENO, "", 1) == 1);
    for (;;) {
        const pid_t client_pid = accept_client();
        const pid_t child = fork();
        if (child == 0) exit(run_job(client_pid));
        if (child > 0) add_job(child, client_pid);
        close(client);
    }
}

/* The arguments are the absolute paths of libraries that the compiler would load later, and then
 * those of a warm-up, if it has one. A warm-up that returns has not led to `serve_clients`. */
static int start(int count, char **arguments, char **environment) {
    int loaded = 0;
    while (loaded + 1 < count && arguments[loaded + 1][0] == '/') require(dlopen(arguments[++loaded], RTLD_LAZY) != NULL);
    if (loaded + 1 >= count) serve_clients();
    arguments[loaded] = arguments[0];
    compiler_main(count - loaded, arguments + loaded, environment);
    return 125;
}

EXPORT int __libc_start_main(main_function main, int count, char **arguments, void *init, void *fini,
                             void *loader_fini, void *stack_end) {
    compiler_main = main;
    /* Process lists would show the loader's name. */
    prctl(PR_SET_NAME, basename(arguments[0]));
    on_exit(finish_at_exit, NULL);
    int (*real_start)(main_function, int, char **, void *, void *, void *, void *) =
        dlsym(RTLD_NEXT, "__libc_start_main");
    return real_start(start, count, arguments, init, fini, loader_fini, stack_end);
}
