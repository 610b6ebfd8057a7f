/* The recorder's signals, read from a descriptor, and their way to a launched command. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <sys/types.h>

struct signals {
    int fd;
    sigset_t original_mask;

    /* A child in our process group. If it got a signal too, so did the command. */
    pid_t witness;
    int witness_socket;
};

/* Blocks the signals that the recorder acts on. */
void signals_open(struct signals *signals);

/* For after the command has been forked, since it must not inherit any of this. */
void signals_after_launch(struct signals *signals, bool will_forward);

/* The next signal that has come, or 0. */
int signals_next(const struct signals *signals);

/* Passes a signal on to the command, unless that got it too. */
void signals_forward(const struct signals *signals, int number, pid_t command);

/* Stops this process, as the SIGTSTP that was read would have. */
void signals_suspend(void);

void signals_close(struct signals *signals);
