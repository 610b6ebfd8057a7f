/* Counts the waits of a millisecond or more that end with no stack, and reports them as loss. It
 * goes between the table of tasks and that table's sink, and must be started before anything else
 * that does, so that it sees every stack. */
#pragma once

#include "source/source.h"
#include "target/tasks.h"

/* All zeros is one that has not been started, and sends nothing. */
struct unread_stacks {
    struct tasks *tasks;
    const struct recording_info *info;
    struct sink next;
    uint64_t began_ns, count, sent_at_ns;
};

void unread_stacks_start(struct unread_stacks *unread, const struct source_host *host);
void unread_stacks_stop(struct unread_stacks *unread);

/* Unless it is a flush, it sends at most one loss a second. */
void unread_stacks_send(struct unread_stacks *unread, uint64_t now_ns, bool is_flush);
