#include "recorder/signals.h"

#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/units.h"

/* For senders that signal the process first and its group next, as timeout(1) does. */
#define WITNESS_PATIENCE_NS (20 * MILLISECOND)

void signals_open(struct signals *signals)
{
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGINT);
    sigaddset(&wanted, SIGQUIT);
    sigaddset(&wanted, SIGTERM);
    sigaddset(&wanted, SIGUSR1);
    sigaddset(&wanted, SIGUSR2);
    sigaddset(&wanted, SIGTSTP);
    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) /* As under nohup. */
        sigaddset(&wanted, SIGHUP);
    *signals = (struct signals){.fd = signalfd(-1, &wanted, SFD_CLOEXEC | SFD_NONBLOCK)};
    sigprocmask(SIG_BLOCK, &wanted, &signals->original_mask);
}

/* Nothing in a signal says whether it was sent to one process or to its whole group, as Ctrl-C is.
 * So another process stands in the group and, when asked, says whether it got the signal too. */
static _Noreturn void witness(int socket)
{
    prctl(PR_SET_NAME, "signal-witness");
    dup2(socket, 0);
    closefrom(1);
    for (char number; read(0, &number, 1) == 1;) {
        sigset_t asked;
        sigemptyset(&asked);
        sigaddset(&asked, number);
        bool got_it =
            sigtimedwait(&asked, NULL, &(struct timespec){.tv_nsec = WITNESS_PATIENCE_NS}) > 0;
        send(0, &got_it, 1, MSG_NOSIGNAL);
    }
    _exit(0);
}

void signals_after_launch(struct signals *signals, bool will_forward)
{
    /* These become errors from write(). */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    int pair[2];
    if (!will_forward || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return;
    signals->witness = fork();
    if (signals->witness == 0)
        witness(pair[1]);
    close(pair[1]);
    signals->witness_socket = pair[0];
}

int signals_next(const struct signals *signals)
{
    struct signalfd_siginfo info;
    return read(signals->fd, &info, sizeof info) == sizeof info ? (int)info.ssi_signo : 0;
}

void signals_forward(const struct signals *signals, int number, pid_t command)
{
    char question = (char)number, group_got_it = 0;
    if (signals->witness > 0 && send(signals->witness_socket, &question, 1, MSG_NOSIGNAL) == 1)
        recv(signals->witness_socket, &group_got_it, 1, 0);
    if (!group_got_it || getpgid(command) != getpgrp())
        kill(command, number);
}

void signals_suspend(void)
{
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTSTP);
    raise(SIGTSTP);
    pthread_sigmask(SIG_UNBLOCK, &stop, NULL);
    pthread_sigmask(SIG_BLOCK, &stop, NULL);
}

void signals_close(struct signals *signals)
{
    if (signals->witness)
        close(signals->witness_socket);
    if (signals->witness > 0) {
        kill(signals->witness, SIGKILL);
        waitpid(signals->witness, NULL, 0);
    }
    close(signals->fd);
}
