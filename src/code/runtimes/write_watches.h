/* Proves that a thread has not written to a word of its memory, by a hardware watchpoint that turns
 * itself off at its first hit. So a watch costs the target one trap at most. A thread has one at a
 * time, and loses it when nobody has asked about it for a while. Any thread may call these. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct write_watches;

struct write_watches *write_watches_new(void);

/* Accepts NULL. */
void write_watches_free(struct write_watches *watches);

/* Ends the thread's last watch. False if no new one could be set, as when `watches` is NULL. */
bool write_watch_set(struct write_watches *watches, pid_t tid, uint64_t address);

/* Whether the thread still has its watch, and has not hit it. */
bool write_watch_holds(struct write_watches *watches, pid_t tid);

/* For after each drain. Without room, all watches end, and none is set until there is room again.
 * Returns whether a debug register has been wanted lately, so that others should leave one. */
bool write_watches_tick(struct write_watches *watches, bool has_room);
