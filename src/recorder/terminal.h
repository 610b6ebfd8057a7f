/* The recorder's use of a terminal: single key presses, and a status line on the bottom row, which
 * is kept out of scrolling so that a launched command's output passes above it. A guardian process
 * puts the terminal back if the recorder cannot, as after kill -9. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct terminal {
    struct terminal_changes *changes; /* NULL when there is no terminal to use. */
    bool takes_keys, shows_status;
    pid_t guardian;
    int guardian_pipe;
};

/* Must come before any thread is started. */
void terminal_open(struct terminal *terminal, bool wants_keys);

/* Takes the terminal while the recorder is in the foreground, and draws the line. Never waits. */
void terminal_update(struct terminal *terminal, const char *status);

/* The descriptor to poll for keys, or -1. */
int terminal_key_fd(const struct terminal *terminal);
bool terminal_read_key(struct terminal *terminal);

/* Until the next update. */
void terminal_restore(struct terminal *terminal);

void terminal_close(struct terminal *terminal);
