#include "source/waits/survey.h"

#include "base/units.h"

#define LIFETIME_NS (5 * SECOND)

/* Each takes about 2 us, during which no ring is drained. */
#define MAX_FILES 8192

static void clear_mappings(struct surveyed_process *process)
{
    vec_each (mapping, &process->mappings)
        free(mapping->path);
    vec_free(&process->mappings);
}

static void process_free(struct surveyed_process *process)
{
    clear_mappings(process);
    vec_free(&process->files);
    map_free(&process->epoll_sizes);
    map_free(&process->functions);
    map_free(&process->outer_tids);
    map_free(&process->inner_ids);
    free(process);
}

static void clear(struct survey *survey)
{
    map_each (entry, &survey->processes)
        process_free(entry->pointer);
    map_free(&survey->processes);
    sockets_free(&survey->sockets);
}

void survey_advance(struct survey *survey, uint64_t now_ns)
{
    survey->now_ns = now_ns;
    if (now_ns - survey->cleared_ns >= LIFETIME_NS) {
        survey->cleared_ns = now_ns;
        clear(survey);
    }
}

void survey_forget(struct survey *survey, pid_t pid)
{
    struct surveyed_process *process = map_pointer(&survey->processes, (uint32_t)pid);
    if (process) {
        process_free(process);
        map_remove(&survey->processes, (uint32_t)pid);
    }
}

void survey_free(struct survey *survey)
{
    clear(survey);
    variables_free(&survey->variables);
}

struct surveyed_process *survey_process(struct survey *survey, pid_t pid)
{
    return map_object(&survey->processes, (uint32_t)pid, sizeof(struct surveyed_process));
}

static void add_mapping(void *context, const struct mapped_file *file)
{
    struct surveyed_process *process = context;
    if (file->inode || file->is_shared)
        vec_push(&process->mappings, (struct file_mapping){file->start,
                                                           file->start + file->size,
                                                           file->file_offset,
                                                           {file->device, file->inode},
                                                           file->is_shared,
                                                           must_strdup(file->path)});
}

static void read_mappings(const struct survey *survey, struct surveyed_process *process, pid_t tid)
{
    clear_mappings(process);
    procfs_all_mappings(tid, add_mapping, process);
    process->mappings_ns = survey->now_ns;
}

static const struct file_mapping *find_mapping(const struct surveyed_process *process,
                                               uint64_t address)
{
    size_t rank = vec_rank(&process->mappings, start, address);
    const struct file_mapping *mapping = rank ? &process->mappings.items[rank - 1] : NULL;
    return mapping && address < mapping->end ? mapping : NULL;
}

const struct file_mapping *survey_mapping(struct survey *survey, pid_t pid, pid_t tid,
                                          uint64_t address, uint64_t fresh_ns)
{
    struct surveyed_process *process = survey_process(survey, pid);
    if (!find_mapping(process, address) && process->mappings_ns < MAX(fresh_ns, 1))
        read_mappings(survey, process, tid);
    return find_mapping(process, address);
}

uint64_t survey_shared_address(struct survey *survey, pid_t pid, pid_t tid, struct file_id file,
                               uint64_t offset)
{
    struct surveyed_process *process = survey_process(survey, pid);
    if (!process->mappings_ns)
        read_mappings(survey, process, tid);
    vec_each (mapping, &process->mappings)
        if (mapping->is_shared && file_id_equal(mapping->file, file) &&
            offset - mapping->offset < mapping->end - mapping->start)
            return mapping->start + offset - mapping->offset;
    return 0;
}

const struct surveyed_process *survey_files(struct survey *survey, pid_t pid, uint64_t fresh_ns)
{
    struct surveyed_process *process = survey_process(survey, pid);
    if (process->files_ns >= MAX(fresh_ns, 1))
        return process;
    process->files_ns = survey->now_ns;
    process->files.count = 0;
    struct pid_list fds = {0};
    procfs_descriptors(pid, &fds);
    vec_first (fd, &fds, MAX_FILES) {
        struct open_file open = {.fd = *fd};
        if (descriptor_file(pid, *fd, &open.file))
            vec_push(&process->files, open);
    }
    vec_free(&fds);
    return process;
}
