/* The source that reads what our code inside the recorded programs writes to shared memory
 * (layout.h). It is in every recording.
 *
 * It gets segments from the channel or from search.h, maps each one (attachment.h), and passes
 * their rings to the readers of ring_reader.h. */
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "event/clock.h"
#include "source/inprocess/attachment.h"
#include "source/inprocess/search.h"

#define MAX_ATTACHMENTS 4096
#define MAX_EXECS 16

/* What the sampler has told of a thread since the last drain. */
struct change {
    pid_t pid, tid;
    uint64_t time_ns;
    bool is_gone;
};

extern const struct source_type inprocess_source_type;

struct inprocess_source {
    struct source source;
    const struct source_config *config;
    const struct source_host *host;
    struct timebase timebase;
    struct search search;
    struct ring_readers readers;
    VEC(struct attachment *) attachments;
    VEC(struct change) changes;
    uint64_t drained_ns;
};

/* It goes by the inode alone: a child that was made without fork() shares its parent's segment. */
static bool is_attached(void *context, uint64_t inode)
{
    const struct inprocess_source *self = context;
    vec_each (attachment, &self->attachments)
        if ((*attachment)->inode == inode)
            return true;
    return false;
}

static void note_failure(const struct inprocess_source *self, pid_t pid, int error)
{
    const char *why = error == EBUSY ? "another recorder has them"
                      : error == EINVAL
                          ? "its shared memory is not of a kind that this version knows"
                      : error == EBADF ? "it has closed librearview's descriptor, or is another "
                                         "user's; start it under the recorder, or record as root"
                                       : strerror(error);
    if (error != EAGAIN)
        source_note(self->host, "cannot read the tracepoints of process %d: %s", pid, why);
}

static void attach(void *context, pid_t pid, int fd)
{
    struct inprocess_source *self = context;
    struct stat status;
    if (fd < 0) {
        note_failure(self, pid, EBADF);
        return;
    }
    if (self->attachments.count == MAX_ATTACHMENTS) {
        source_note(self->host, "tracepoints are read from at most %d processes at a time",
                    MAX_ATTACHMENTS);
    } else if (fstat(fd, &status) == 0 && !is_attached(self, status.st_ino)) {
        struct attachment *attachment = attachment_open(&self->readers, pid, fd);
        if (attachment)
            vec_push(&self->attachments, attachment);
        else
            note_failure(self, pid, errno);
    }
    close(fd);
}

static void receive(void *context, struct channel_message *message)
{
    struct inprocess_source *self = context;
    if (message->fd < 0)
        return;
    attach(self, message->pid, message->fd);
    message->fd = -1;
    /* The process may be gone already, and then only the search will notice. */
    search_add(&self->search, message->pid, self->drained_ns);
}

static void set_segments(void *context, pid_t pid, const uint64_t *inodes, size_t count)
{
    struct inprocess_source *self = context;
    vec_each (attachment, &self->attachments) {
        if ((*attachment)->view.pid != pid)
            continue;
        bool is_kept = false;
        for (size_t i = 0; i < count; i++)
            is_kept |= inodes[i] == (*attachment)->inode;
        (*attachment)->is_unmapped = !is_kept;
        if (is_kept)
            (*attachment)->execs.count = 0;
    }
}

static struct source *inprocess_open(const struct source_config *config,
                                     const struct source_host *host, struct error *err)
{
    (void)err;
    struct inprocess_source *self = must_calloc(1, sizeof *self);
    *self =
        (struct inprocess_source){.source = {.type = &inprocess_source_type, .fd = -1},
                                  .config = config,
                                  .host = host,
                                  .search = {.listener = {is_attached, attach, set_segments, self}},
                                  .readers = {.host = {config, host, .timebase = &self->timebase}},
                                  .drained_ns = clock_now_ns(config->clock)};
    timebase_open(&self->timebase, config->clock);
    self->readers.address = *channel_address(host->channel);
    /* If this fails, the search still finds the segments, though later. */
    channel_subscribe(host->channel, CHANNEL_SEGMENT, 0, receive, self);
    for (size_t i = 0; i < MAX_RING_READERS && ring_reader_types[i]; i++) {
        struct ring_readers *readers = &self->readers;
        readers->items[readers->count].type = ring_reader_types[i];
        readers->items[readers->count].state = ring_reader_types[i]->open(&readers->host);
        readers->count += readers->items[readers->count].state != NULL;
    }
    return &self->source;
}

static int inprocess_check(struct source *source, struct error *err)
{
    (void)err;
    struct inprocess_source *self = (struct inprocess_source *)source;
    const struct scope *scope = &self->config->scope;
    if (!self->config->before_exec && !scope_is_whole_cpus(scope)) {
        vec_each (id, &scope->ids) {
            pid_t pid = procfs_process_of(*id);
            if (pid > 0)
                search_now(&self->search, pid, self->drained_ns);
        }
    }
    return 0;
}

static void inprocess_follow(struct source *source, const struct task_change *change)
{
    struct inprocess_source *self = (struct inprocess_source *)source;
    const struct task *task = change->task;
    if (!task->is_ignored && (change->kind == TASK_NAMED || change->kind == TASK_ENDED))
        vec_push(&self->changes, (struct change){task->process->pid, task->tid, change->time_ns,
                                                 change->kind == TASK_ENDED});
}

/* An exec shows as a new name of the first thread. A segment's end must be known before a zone that
 * was open in it can pass for a slow one. */
static void apply(struct inprocess_source *self, const struct change *change)
{
    bool has_segment = false, is_first = change->tid == change->pid;
    vec_each (attachment, &self->attachments) {
        if ((*attachment)->view.pid != change->pid)
            continue;
        has_segment = true;
        if (change->is_gone)
            attachment_cut_thread(*attachment, change->tid, change->time_ns);
        else if (is_first && (*attachment)->execs.count < MAX_EXECS)
            vec_push(&(*attachment)->execs, change->time_ns);
    }
    if (has_segment && is_first)
        search_now(&self->search, change->pid, change->time_ns);
    else if (change->is_gone && is_first)
        search_forget(&self->search, change->pid);
    else if (is_first || (!change->is_gone && !search_has(&self->search, change->pid)))
        search_add(&self->search, change->pid, change->time_ns);
}

static uint64_t drain_all(struct inprocess_source *self, bool is_flush)
{
    struct ring_drain drain = {.now_ns = clock_now_ns(self->config->clock),
                               .settled_ns = MAX(self->drained_ns, self->host->info->began_ns),
                               .is_flush = is_flush};
    vec_each (attachment, &self->attachments)
        (*attachment)->has_ended = (*attachment)->is_unmapped;
    vec_each (change, &self->changes)
        apply(self, change);
    self->changes.count = 0;
    search_run(&self->search, drain.now_ns);
    if (self->attachments.count)
        timebase_update(&self->timebase);
    size_t kept = 0;
    vec_each (attachment, &self->attachments) {
        /* One that was just found unmapped waits a drain, for the sampler to say when. */
        (*attachment)->has_ended |= (*attachment)->is_unmapped && is_flush;
        if ((*attachment)->has_ended || !(*attachment)->is_unmapped)
            attachment_drain(*attachment, &drain);
        if ((*attachment)->has_ended)
            attachment_close(*attachment);
        else
            self->attachments.items[kept++] = *attachment;
    }
    self->attachments.count = kept;
    self->source.needs_every_tick = kept;
    for (size_t i = 0; i < self->readers.count; i++)
        if (self->readers.items[i].type->after_segments)
            self->readers.items[i].type->after_segments(self->readers.items[i].state, &drain);
    self->drained_ns = drain.now_ns;
    return drain.now_ns;
}

static uint64_t inprocess_drain(struct source *source)
{
    return drain_all((struct inprocess_source *)source, false);
}

static uint64_t inprocess_flush(struct source *source, uint64_t deadline_ns)
{
    (void)deadline_ns;
    return drain_all((struct inprocess_source *)source, true);
}

static void inprocess_freeze(struct source *source, const struct event *trigger)
{
    (void)trigger;
    ((struct inprocess_source *)source)->readers.host.is_frozen = true;
}

static void inprocess_thaw(struct source *source)
{
    struct ring_host *host = &((struct inprocess_source *)source)->readers.host;
    host->is_frozen = false;
    host->frozen_bytes = 0;
}

static void inprocess_close(struct source *source)
{
    struct inprocess_source *self = (struct inprocess_source *)source;
    vec_each (attachment, &self->attachments)
        attachment_close(*attachment);
    for (size_t i = 0; i < self->readers.count; i++)
        self->readers.items[i].type->close(self->readers.items[i].state);
    search_free(&self->search);
    timebase_close(&self->timebase);
    vec_free(&self->attachments);
    vec_free(&self->changes);
    free(self);
}

const struct source_type inprocess_source_type = {
    .open = inprocess_open,
    .check = inprocess_check,
    .drain = inprocess_drain,
    .flush = inprocess_flush,
    .freeze = inprocess_freeze,
    .thaw = inprocess_thaw,
    .follow = inprocess_follow,
    .close = inprocess_close,
};
