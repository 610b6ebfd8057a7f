/* What the layer logs while a program records a command buffer: a mark for each begin and end of
 * work, each label and each secondary buffer, and the timestamp queries that time them.
 *
 * A log does not change once its buffer has been ended. It is counted by reference, and shared with
 * the primary buffers that execute its buffer and with the submissions in flight. So it outlives a
 * reset or a free of the buffer. */
#pragma once

#include "device.h"

#define MAX_NAME_SIZE 256

enum mark_kind {
    MARK_WORK_BEGIN, /* Work never nests in other work. A pass may end in a later buffer. */
    MARK_WORK_END,
    MARK_LABEL_BEGIN, /* Labels nest in each other, and pair up only at submission. */
    MARK_LABEL_END,
    MARK_LABEL_INSERT,
    MARK_CALL, /* vkCmdExecuteCommands, with the secondary buffer's log in `callee`. */
};

enum work_type { WORK_PASS, WORK_DISPATCH, WORK_TRANSFER };

struct mark {
    enum mark_kind kind;
    enum work_type type;
    uint32_t name;      /* Where it starts in `text`, plus 1; or 0. */
    uint32_t groups[3]; /* Of a direct dispatch. */
    struct query query; /* With neither this nor `loss`, the time is that of the mark before. */
    const char *loss;
    struct command_log *callee;
};

struct command_log {
    atomic_uint references;
    struct device *device;
    LIST(struct mark) marks;
    LIST(char) text;
    struct query_block *blocks;
    bool is_simultaneous; /* It may run more than once in a submission. */
    bool resets_itself;   /* Otherwise its queries need a reset before each run. */
    bool resumes;         /* Its first work resumes a pass, so nothing may be put just before it. */
    struct query last_query; /* A timestamp that is its last action and follows all its work. */
    uint32_t missing;        /* Marks for which there was no memory. */
};

/* NULL if memory is short. */
struct command_log *command_log_new(struct device *device);
struct command_log *command_log_retain(struct command_log *log);

/* Accepts NULL. */
void command_log_release(struct command_log *log);

/* A value for a mark's `name`. NULL and "" give 0. A long name is cut between characters. */
uint32_t command_log_add_name(struct command_log *log, const char *name);

/* "" if the mark has none. */
const char *command_log_name(const struct command_log *log, const struct mark *mark);

/* Copies as many whole characters as fit, and returns their length. NULL stands for "". */
size_t name_copy(char *to, size_t size, const char *name);
