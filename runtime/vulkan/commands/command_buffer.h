/* Follows a program's command buffer while it is recorded, and adds timestamps where Vulkan allows.
 *
 * A timestamp is taken at the bottom of the pipe, when all earlier work on the queue is done. Only
 * the begin of work is taken at the top, which costs less; readback.c then moves it up to the
 * timestamp before it. So slices never overlap, even where the GPU overlaps their work. */
#pragma once

#include "commands/command_log.h"

struct command_buffer {
    struct entry entry;
    struct command_buffer *next, **link; /* Among those of its pool. */
    VkCommandBuffer handle;
    struct device *device;
    const struct command_pool *pool;
    bool is_secondary;

    struct command_log *log; /* NULL until it is begun. */
    struct recording {
        const char *loss; /* Why it can take no more timestamps, or NULL. */
        bool has_work;    /* Until it has, it may lie between two parts of a suspended pass. */
        bool is_suspended, will_suspend;
        bool in_pass, takes_only_secondaries;
        uint32_t views; /* The most that the pass has. */

        uint32_t pass_mark; /* The begin of the pass that is yet to be named, plus 1; or 0. */
        struct pass_target {
            VkRenderPass pass;
            VkExtent2D size;
            uint32_t view_count;
            VkImageView views[9]; /* The attachments, with dynamic rendering. */
        } target;
        VkPipeline compute, graphics;
        uint32_t graphics_count; /* How often `graphics` has changed since the last pass. */
    } now;
};

/* NULL if the layer had no memory to follow it. Its functions below then do nothing. */
struct command_buffer *command_buffer_find(struct device *device, VkCommandBuffer handle);

/* Adds the mark, with a timestamp if it can have one here. */
void command_buffer_mark(struct command_buffer *buffer, struct mark mark, const char *name);

/* Comes before an action that is no slice of its own. The buffer is then known not to lie between
 * two parts of a pass, so its labels can have timestamps. */
void command_buffer_note_action(struct command_buffer *buffer);

/* For the first part of a pass and for all other work, call command_buffer_mark() instead. */
void command_buffer_resume(struct command_buffer *buffer);

void command_buffers_free(struct device *device);
