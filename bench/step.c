// Runs a program one instruction at a time, and prints the address of each. For x86-64.
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv) {
  if (argc < 2) return 2;
  pid_t child = fork();
  if (child == 0) {
    ptrace(PTRACE_TRACEME, 0, NULL, NULL);
    execv(argv[1], argv + 1);
    _exit(127);
  }
  int status = 0;
  while (waitpid(child, &status, 0) == child && WIFSTOPPED(status)) {
    struct user_regs_struct registers;
    if (ptrace(PTRACE_GETREGS, child, NULL, &registers) == 0) printf("%llx\n", registers.rip);
    ptrace(PTRACE_SINGLESTEP, child, NULL, NULL);
  }
  return child < 0 || !WIFEXITED(status) || WEXITSTATUS(status) != 0;
}
