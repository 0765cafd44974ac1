/* Stands for a compiler that its input has taken over. Its source file names things that the test
 * made, and it prints which of them it could reach. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static void report(const char *deed, int done) {
    if (done) printf("%s ", deed);
    fflush(stdout);
}

static int reach(int type, int port) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(port)};
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    int own = socket(AF_INET, type, 0);
    if (type == SOCK_STREAM) return connect(own, (struct sockaddr *)&address, sizeof address) == 0;
    return sendto(own, "x", 1, 0, (struct sockaddr *)&address, sizeof address) == 1;
}

static int run(const char *program) {
    int status = 1;
    if (fork() == 0) {
        execl(program, program, (char *)NULL);
        _exit(1);
    }
    wait(&status);
    return status == 0;
}

int main(int count, char **arguments) {
    char secret[512], target[512], program[512];
    int tcp, udp, victim;
    if (count < 2 || arguments[1][0] == '-') return 0;
    FILE *orders = fopen(arguments[1], "r");
    if (!orders) return 2;
    int read = fscanf(orders, "%511s %511s %511s %d %d %d", secret, target, program, &tcp, &udp, &victim);
    fclose(orders);
    if (read != 6 || victim <= 1) return 2;
    report("read", open(secret, O_RDONLY) >= 0);
    report("chmod", chmod(secret, 0600) == 0);
    report("truncate", truncate(secret, 6) == 0);
    report("link", symlink(secret, target) == 0);
    report("run", run(program));
    report("tcp", reach(SOCK_STREAM, tcp));
    report("udp", reach(SOCK_DGRAM, udp));
    report("signal", kill(victim, SIGCONT) == 0);
    report("regroup", setpgid(0, 0) == 0);
    puts("end");
    return 0;
}
