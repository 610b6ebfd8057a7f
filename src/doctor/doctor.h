/* Finds out what this machine allows by trying each facility, on children of its own. */
#pragma once

#include "base/error.h"
#include "base/vec.h"
#include "target/permissions.h"

struct check {
    const char *name, *purpose;
    struct diagnosis result; /* With a NULL cause if it works. */
};

struct checkup {
    VEC(struct check) checks;
    const char *sampler; /* That record would use; NULL if none works. */
};

/* With a `target` that is not 0, also tries that process, without disturbing it, and the sampler
 * is the one for it. Forks, so there must be no other threads. */
int doctor_examine(struct checkup *checkup, pid_t target, struct error *err);
