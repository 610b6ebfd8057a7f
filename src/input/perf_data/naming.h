/* Turns an event as a source sends it, with modules and addresses, into one as an input sends it,
 * with ids in the catalog. Each address is looked up once. */
#pragma once

#include "input/perf_data/binaries.h"
#include "input/perf_data/kernel.h"

struct naming;

/* Modules are known by their address, so they must outlive it. */
struct naming *naming_new(struct catalog *catalog, struct binaries *binaries,
                          struct kernel *kernel);
void naming_free(struct naming *naming);

/* Does all but set event->thread. Arguments and branches last until the next call. */
void naming_apply(struct naming *naming, struct event *event);
