/* Takes the segments that programs hand over as they start or fork. */
#pragma once

#include "base/vec.h"
#include "source/inprocess/layout.h"

struct caller {
    int fd;
    uint64_t since_ns;
};

struct reception {
    int fd;                     /* -1 if there is no socket; segments must then be searched for. */
    VEC(struct caller) callers; /* Connected, and yet to speak. */
};

/* This process's own. It is also a string. */
const struct invitation *reception_invitation(void);

void reception_open(struct reception *reception);
void reception_close(struct reception *reception);

/* Never waits. `take` owns the descriptor. */
void reception_serve(struct reception *reception, uint64_t now_ns,
                     void (*take)(void *context, pid_t pid, int segment_fd), void *context);
