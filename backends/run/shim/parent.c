/* The process that has built a compiler's tables runs no job. Each worker is a fork of it, and so
 * shares the memory of those tables. */
#define _GNU_SOURCE
#include "parent.h"

#include <malloc.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

static int receive_socket(int control) {
    int given = -1;
    char byte = 0;
    _Alignas(struct cmsghdr) char room[CMSG_SPACE(sizeof given)];
    struct iovec bytes = {&byte, sizeof byte};
    struct msghdr message = {.msg_iov = &bytes, .msg_iovlen = 1, .msg_control = room, .msg_controllen = sizeof room};
    if (recvmsg(control, &message, 0) != sizeof byte || !CMSG_FIRSTHDR(&message)) _exit(125);
    memcpy(&given, CMSG_DATA(CMSG_FIRSTHDR(&message)), sizeof given);
    return given;
}

int fork_workers(int control) {
    /* A worker would copy each free page before it used it. */
    malloc_trim(0);
    for (;;) {
        const int given = receive_socket(control);
        /* The fork is the daemon's child, so its id stays its own until the daemon has waited for it. */
        if (syscall(SYS_clone, CLONE_PARENT | SIGCHLD, NULL, NULL, NULL, NULL) == 0) {
            close(control);
            return given;
        }
        close(given);
    }
}
