/* Finds the swap functions that drivers hand out but do not export, by running runtime/frames in
 * the background. That loads the machine's own drivers, and never a file that the target names. An
 * answer applies to any module that is the same file, or has the same build id. */
#pragma once

#include "base/vec.h"
#include "code/module.h"

struct driver_function {
    struct module *module;
    uint64_t address; /* As the file counts. */
};

/* All zeros is a query that has not been started. */
struct driver_query {
    enum { QUERY_UNASKED, QUERY_RUNNING, QUERY_DONE } state;
    VEC(struct driver_function) functions; /* Once it is done. A query that fails has none. */

    pid_t pid;
    int fd;
    uint64_t deadline_ns;
};

/* `api` is "egl" or "vulkan". Later calls do nothing. */
void driver_query_start(struct driver_query *query, const char *api);

/* Never waits. Returns true once, when the query is done. */
bool driver_query_poll(struct driver_query *query, uint64_t now_ns);
void driver_query_free(struct driver_query *query);

bool driver_function_is_in(const struct driver_function *function, const struct module *module);
