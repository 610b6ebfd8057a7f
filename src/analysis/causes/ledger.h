/* Adds up the many small stretches of time that a search accounts for into a few causes and links.
 * All zeros is an empty one. */
#pragma once

#include "analysis/causes/rows.h"
#include "analysis/rows.h"

struct ledger {
    struct causes causes;
    struct intern cause_keys, link_keys;
    struct tallies samples; /* CPU time by stack, with a cause's index in place of a thread. */
    struct {
        TABLE_OF(struct rival);
    } rivals;
};

/* Adds the time to the link that is like this one, and gives its index. */
uint32_t ledger_link(struct ledger *ledger, struct link link, struct range range);

/* Adds cause.dur_ns to the cause that is like this one, and gives its index. Contention is added up
 * by process, and the disk's time over all the files that one call waited for. A goroutine's own
 * time is added up over its threads. */
uint32_t ledger_add(struct ledger *ledger, struct catalog *catalog, struct cause cause);

/* A cause that has samples gets the deepest stack that two thirds of them share. */
void ledger_sample(struct ledger *ledger, uint32_t cause, uint32_t stack, uint64_t cpu_ns);

/* Gives the causes, largest first, and leaves the ledger empty. */
struct causes ledger_close(struct ledger *ledger, const struct catalog *catalog);

/* A text that stands for both: the same one, "FOLDER/" and a star for files in one folder, or NULL.
 */
const char *objects_joined(struct catalog *catalog, const char *a, const char *b);
