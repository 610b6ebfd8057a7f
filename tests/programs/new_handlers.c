/* new_handlers FUNCTION: computes while a child floods it with a signal, which it ignores and
 * handles by turns, through sigaction() or a FUNCTION like signal(). It has no signal stack, and
 * prints how often its handler found itself on one. */
#include <dlfcn.h>
#include <signal.h>

#include "workload.h"

static volatile unsigned handled, on_signal_stack;

static void count(int number)
{
    (void)number;
    stack_t stack;
    sigaltstack(NULL, &stack);
    handled++;
    on_signal_stack += stack.ss_flags & SS_ONSTACK;
}

int main(int argc, char **argv)
{
    pid_t parent = getpid(), child = fork();
    while (!child && kill(parent, SIGWINCH) == 0)
        spin(0.00002);
    if (!child)
        return 0;
    for (int turn = 0; turn < 40 || !handled; turn++) {
        void (*handler)(int) = turn % 2 ? count : SIG_DFL;
        if (strcmp(argv[argc - 1], "sigaction") != 0)
            ((__typeof__(signal) *)dlsym(RTLD_DEFAULT, argv[argc - 1]))(SIGWINCH, handler);
        else
            sigaction(SIGWINCH, &(struct sigaction){.sa_handler = handler}, NULL);
        spin(0.006);
    }
    kill(child, SIGKILL);
    TELL("{\"handled\": %u, \"on_signal_stack\": %u}", handled, on_signal_stack);
}
