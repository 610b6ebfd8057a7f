#include "source/polled/mappings.h"

/* The pause between two reads, as a multiple of one's cost. An unchanged size proves little: one
 * library can replace another of the same size. */
#define PAUSE_IF_CHANGED 5
#define PAUSE_OTHERWISE 100

struct mapped_files {
    VEC(struct mapped_file) files; /* They own their paths. */
    uint64_t digest;
};

static void gather(void *context, const struct mapped_file *file)
{
    struct mapped_files *found = context;
    vec_push(&found->files, *file);
    vec_last(&found->files)->path = must_strdup(file->path);
    const uint64_t parts[] = {file->start, file->size, file->file_offset, file->inode};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        found->digest = (found->digest ^ found->digest >> 29 ^ parts[i]) * 0x9e3779b97f4a7c15u;
}

void mappings_refresh(struct mappings_watch *watch, struct tasks *tasks, struct task *task,
                      const struct procfs_task *stat, uint64_t time_ns)
{
    uint64_t now_ns = clock_now_ns(CLOCK_MONOTONIC);
    bool is_new_program = stat->image && stat->image != watch->image;
    if (now_ns - watch->read_at_ns <
        watch->cost_ns *
            (is_new_program || stat->size != watch->size ? PAUSE_IF_CHANGED : PAUSE_OTHERWISE))
        return;
    uint64_t before_ns = clock_now_ns(CLOCK_THREAD_CPUTIME_ID);
    struct mapped_files found = {0};
    procfs_mappings(task->tid, gather, &found);
    watch->cost_ns = clock_now_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns;
    watch->read_at_ns = now_ns;
    watch->size = stat->size;
    /* A process that has just exited shows none, and its last samples still need the old ones. */
    if (found.files.count && (found.digest != watch->digest || is_new_program)) {
        if (is_new_program && watch->image)
            process_code_exec(&task->process->code);
        watch->image = stat->image ?: watch->image;
        watch->digest = found.digest;
        address_space_clear(&task->process->code.space);
        vec_each (file, &found.files)
            tasks_map(tasks, task, file, time_ns);
    }
    vec_each (file, &found.files)
        free((char *)file->path);
    vec_free(&found.files);
}
