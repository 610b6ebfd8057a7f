#include "recorder/saver.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "base/say.h"
#include "control/server.h"
#include "recorder/then.h"
#include "store/record.h"

#define MAX_WAITING_JOBS 4
#define MAX_WAITING_REMOVALS 8
#define FIRST_RETRY_NS (125 * MILLISECOND)
#define LONGEST_RETRY_NS (4 * SECOND)

struct work {
    struct saver *saver;
    struct save_job job;
    uint64_t triggers_from_ns;
    char *path;                  /* NULL until it has been named. */
    struct series_file obsolete; /* What this one pushes out of its series, or all zeros. */
    bool has_failed;
    struct error failure;
    int fd; /* For a client's dump. */
};

static struct work *work_new(struct saver *saver, struct save_job job)
{
    struct work *work = must_calloc(1, sizeof *work);
    *work = (struct work){.saver = saver, .job = job};
    return work;
}

static void work_free(struct work *work)
{
    snapshot_free(work->job.snapshot);
    free(work->job.headline);
    free(work->path);
    free(work);
}

static void resume_series(void *context)
{
    struct saver *saver = context;
    for (unsigned kind = 0; kind < SAVE_OWN; kind++)
        series_resume(&saver->series[kind], saver->series_name);
    saver->threshold_ns = series_threshold_ns(&saver->series[SAVE_NUMBERED]);
}

void saver_open(struct saver *saver, const struct record_options *options, char *series_name)
{
    const char *output = output_is_in_place(options->output) ? "rearview.rv" : options->output;
    saver->options = options;
    saver->series_name = series_name;
    saver->series[SAVE_NUMBERED] = (struct series){output, "", .most_kept = options->keep_slowest};
    saver->series[SAVE_CRASH] =
        (struct series){output, "crash-", options->keep_slowest, .keeps_newest = true};
    saver->series[SAVE_DUMP] = (struct series){output, .label = "dump-"};
    saver->files = worker_new("rearview-save");
    saver->dumps = worker_new("rearview-dump");
    saver->hooks = worker_new("rearview-then");
    worker_submit(saver->files, resume_series, saver);
}

/* Puts the file and its name on the disk. Takes the path. */
static void sync_file(void *path)
{
    int fd = file_open_regular(path);
    if (fd >= 0)
        fsync(fd);
    file_close(&fd);
    fd = open(dirname(path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0)
        fsync(fd);
    file_close(&fd);
    free(path);
}

/* The new file reaches the disk first, so that a power cut cannot take both. */
static void remove_obsolete(struct work *work)
{
    if (!work->obsolete.number)
        return;
    const struct series *series = &work->saver->series[work->job.kind];
    sync_file(must_strdup(work->path));
    char *path = series_path(series, work->obsolete.number);
    if (work->saver->options->convert || series_file_is_same(series, work->obsolete))
        unlink(path);
    free(path);
    work->obsolete.number = 0;
}

/* The old file goes only now, since its own command may have been waiting its turn. */
static void follow_up(void *context)
{
    struct work *work = context;
    const struct record_options *options = work->saver->options;
    remove_obsolete(work);
    bool is_pushed_out = work->job.kind != SAVE_OWN && access(work->path, F_OK) < 0;
    if (options->then && !is_pushed_out)
        then_run(options->then, work->path, strcmp(options->output, "-") == 0);
    work->saver->hooks_waiting--;
    work_free(work);
}

/* Takes the work. `rv_fd` is -1 if the recording cannot be read back. */
static void announce(struct work *work, const struct rv_file *file, int rv_fd)
{
    struct saver *saver = work->saver;
    struct save_job *job = &work->job;
    const char *headline = work->has_failed ? NULL : job->headline;
    free(saver->message);
    saver->message = rv_file_describe(file);
    say("%s%s%s%s", headline ?: "", headline ? "; " : "", saver->message,
        job->is_early ? ", and will write it again when that is over" : "");
    if (job->client >= 0) {
        char *whole = realpath(work->path, NULL);
        control_answer(job->client, true, whole ?: work->path);
        free(whole);
    }
    if (job->kind != SAVE_DUMP && rv_fd >= 0 && !work->has_failed)
        saver->options->describe(rv_fd, file->output.in_place ? NULL : work->path,
                                 work->triggers_from_ns);
    snapshot_free(job->snapshot);
    job->snapshot = NULL;
    /* A catch soon leaves the spool's window, and must survive a power cut too. On that thread, the
     * sync neither holds up the next snapshot nor waits for a --then command. */
    if (saver->options->spool)
        worker_submit(saver->dumps, sync_file, must_strdup(work->path));
    /* A command that hangs must not make the disk fill. */
    if (saver->hooks_waiting++ >= MAX_WAITING_REMOVALS)
        remove_obsolete(work);
    worker_submit(saver->hooks, follow_up, work);
}

static int write_file(struct work *work, struct rv_file *file, bool is_new)
{
    if (rv_file_open(file, work->path, work->saver->options->convert, &work->failure) < 0)
        return -1;
    file->output.is_new = is_new;
    return snapshot_write(work->job.snapshot, file->fd) < 0 ? rv_file_failed(file, &work->failure)
                                                            : rv_file_publish(file, &work->failure);
}

static struct series_file series_file_of(const struct work *work)
{
    const struct recording_info *info = snapshot_info(work->job.snapshot);
    return (struct series_file){0, work->job.id, info->severity_ns, info->cause};
}

/* Gives the work its path. False if the series does not want it. */
static bool name_file(struct work *work, struct series_file *entry)
{
    struct saver *saver = work->saver;
    free(work->path);
    work->path = NULL;
    if (work->job.kind == SAVE_OWN) {
        work->path = must_strdup(saver->options->output);
        return true;
    }
    struct series *series = &saver->series[work->job.kind];
    uint64_t most = work->job.kind == SAVE_NUMBERED ? saver->options->snapshots : 0;
    if (most && saver->numbered_count >= most && !series_find(series, entry->id))
        return false;
    entry->number = series_number(series, *entry);
    work->path = entry->number ? series_path(series, entry->number) : NULL;
    return work->path;
}

static void add_to_series(struct work *work, struct series_file entry)
{
    struct saver *saver = work->saver;
    struct series *series = &saver->series[work->job.kind];
    saver->numbered_count += work->job.kind == SAVE_NUMBERED && !series_find(series, entry.id);
    work->obsolete = series_add(series, entry, work->job.is_early);
    saver->threshold_ns = series_threshold_ns(&saver->series[SAVE_NUMBERED]);
}

/* Takes the work, unless it returns false for a write that failed. */
static bool try_to_save(struct work *work)
{
    struct saver *saver = work->saver;
    struct series_file entry = series_file_of(work);
    if (!name_file(work, &entry)) {
        work_free(work);
        return true;
    }
    struct rv_file file;
    enum save_kind kind = work->job.kind;
    bool is_new = kind != SAVE_OWN && !series_find(&saver->series[kind], entry.id);
    if (write_file(work, &file, is_new) < 0) {
        rv_file_close(&file);
        /* Another recorder may have taken the number meanwhile. */
        return is_new && series_has_file(&saver->series[kind], entry.number) && try_to_save(work);
    }
    if (kind != SAVE_OWN) {
        add_to_series(work, entry);
        announce(work, &file, file.fd);
        rv_file_close(&file);
        return true;
    }
    rv_file_close(&saver->own);
    saver->own = file;
    saver->own_has_outcome = snapshot_info(work->job.snapshot)->outcome;
    announce(work, &file, file.fd);
    return true;
}

/* What went into a pipe cannot be taken back, so that is not tried twice. */
static bool can_retry(const struct work *work)
{
    return work->job.kind != SAVE_OWN || !output_is_in_place(work->path);
}

static void count_held(struct saver *saver)
{
    unsigned count = 0;
    vec_each (work, &saver->held)
        count += can_retry(*work);
    saver->held_count = count;
}

/* For reading a snapshot back, when the disk may be full or it may not be kept. -1 on failure. */
static int copy_to_memory(struct snapshot *snapshot)
{
    int fd = memfd_create("snapshot", MFD_CLOEXEC);
    return file_keep_if(fd, fd >= 0 && snapshot_write(snapshot, fd) == 0);
}

static void explain_unwritten(const struct work *work)
{
    int fd = copy_to_memory(work->job.snapshot);
    if (fd >= 0)
        work->saver->options->describe(fd, NULL, work->triggers_from_ns);
    file_close(&fd);
}

static uint64_t find_cause(const struct work *work)
{
    uint64_t before_ns = clock_now_ns(CLOCK_THREAD_CPUTIME_ID);
    int fd = copy_to_memory(work->job.snapshot);
    uint64_t cause = fd < 0 ? 0 : work->saver->options->find_cause(fd);
    file_close(&fd);
    work->saver->analysis_ns += clock_now_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns;
    return cause;
}

/* A crash, a dump and the recording's own file all outrank the numbered snapshots. */
static uint64_t worth(const struct work *work)
{
    return work->job.kind == SAVE_NUMBERED ? snapshot_info(work->job.snapshot)->severity_ns
                                           : UINT64_MAX - (SAVE_OWN - work->job.kind);
}

/* The held snapshots may take as much memory as the history, except that one always stays. */
static void limit_held(struct saver *saver)
{
    while (saver->held.count > 1) {
        size_t size = 0, least = 0;
        for (size_t i = 0; i < saver->held.count; i++) {
            size += snapshot_size(saver->held.items[i]->job.snapshot);
            least = worth(saver->held.items[i]) <= worth(saver->held.items[least]) ? i : least;
        }
        if (size <= saver->options->source.memory_bytes)
            return;
        struct work *work = saver->held.items[least];
        say("the unwritten snapshots fill --memory, so one is given up: %s",
            work->job.headline ?: work->path);
        saver->failed = error_set(&saver->failure, "a snapshot could not be written");
        work_free(work);
        vec_remove(&saver->held, least, 1);
    }
}

static void hold(struct work *work)
{
    struct saver *saver = work->saver;
    const char *headline = work->job.headline;
    say("%s%s%s", headline ?: "", headline ? "; " : "", work->failure.text);
    if (work->job.kind != SAVE_DUMP)
        explain_unwritten(work);
    if (can_retry(work))
        say("the snapshot is kept in memory until it can be written");
    work->has_failed = true;
    vec_push(&saver->held, work);
    limit_held(saver);
}

static void forget_held(struct saver *saver, uint64_t id)
{
    for (size_t i = saver->held.count; id && i--;) {
        if (saver->held.items[i]->job.id == id) {
            work_free(saver->held.items[i]);
            vec_remove(&saver->held, i, 1);
        }
    }
}

/* A --then command may move each file away, and those still count. */
static void find_room(struct saver *saver)
{
    for (unsigned kind = 0; kind < SAVE_OWN && !saver->options->then; kind++)
        series_forget_missing(&saver->series[kind]);
    saver->threshold_ns = series_threshold_ns(&saver->series[SAVE_NUMBERED]);
}

static void save(void *context)
{
    struct work *work = context;
    struct saver *saver = work->saver;
    struct recording_info *info = snapshot_info(work->job.snapshot);
    bool is_dump = work->job.kind == SAVE_DUMP;
    work->triggers_from_ns = info->triggers_from_ns ?: UINT64_MAX;
    if (work->job.kind < SAVE_DUMP)
        info->series = must_strdup(saver->series_name);
    if (work->job.kind < SAVE_DUMP && saver->options->keep_slowest)
        info->cause = find_cause(work);
    forget_held(saver, work->job.id);
    find_room(saver);
    bool may_replace = work->job.caught_nothing && !output_is_in_place(saver->options->output);
    char *moved = may_replace ? series_take_in(&saver->series[SAVE_NUMBERED]) : NULL;
    if (moved)
        say("the earlier catch in %s is now %s", saver->options->output, moved);
    free(moved);
    bool is_done = try_to_save(work);
    if (!is_done && work->job.client >= 0) {
        say("%s", work->failure.text);
        control_answer(work->job.client, false, work->failure.text);
        work_free(work);
    } else if (!is_done) {
        hold(work);
    }
    count_held(saver);
    saver->dumps_waiting -= is_dump;
    saver->jobs_waiting--;
}

void saver_submit(struct saver *saver, struct save_job job)
{
    saver->dumps_waiting += job.kind == SAVE_DUMP;
    saver->jobs_waiting++;
    worker_submit(saver->files, save, work_new(saver, job));
}

bool saver_is_behind(const struct saver *saver)
{
    return saver->jobs_waiting >= MAX_WAITING_JOBS;
}

static void retry(void *context)
{
    struct saver *saver = context;
    size_t left = 0;
    find_room(saver);
    vec_each (work, &saver->held)
        if (!can_retry(*work) || !try_to_save(*work))
            saver->held.items[left++] = *work;
    saver->held.count = left;
    count_held(saver);
    saver->jobs_waiting--;
}

static void submit_retry(struct saver *saver)
{
    saver->jobs_waiting++;
    worker_submit(saver->files, retry, saver);
}

void saver_tick(struct saver *saver, uint64_t now_ns)
{
    if (!saver->held_count)
        saver->retry_delay_ns = FIRST_RETRY_NS;
    uint64_t delay_ns = saver->held_count ? saver->retry_delay_ns : LONGEST_RETRY_NS;
    if ((saver->held_count || saver->threshold_ns) && !saver->jobs_waiting &&
        now_ns >= saver->retried_at_ns + delay_ns) {
        saver->retried_at_ns = now_ns;
        saver->retry_delay_ns = MIN(2 * saver->retry_delay_ns, LONGEST_RETRY_NS);
        submit_retry(saver);
    }
}

static bool rescue_to(const struct work *work, const char *folder)
{
    char *path = must_format("%s/rearview-XXXXXX.rv", folder);
    int fd = mkostemps(path, strlen(".rv"), O_CLOEXEC);
    bool is_written = fd >= 0 && snapshot_write(work->job.snapshot, fd) == 0 && fsync(fd) == 0;
    if (is_written) {
        output_give_to_sudo_user(fd);
        say("wrote %s in place of %s", path, work->path);
    } else if (fd >= 0) {
        unlink(path);
    }
    file_close(&fd);
    free(path);
    return is_written;
}

/* The second folder is in memory, for when the first is on the same full disk. */
static void rescue(void *context)
{
    struct saver *saver = context;
    const char *temporary = getenv("TMPDIR");
    vec_each (work, &saver->held) {
        if (!rescue_to(*work, temporary && *temporary ? temporary : "/tmp"))
            rescue_to(*work, "/dev/shm");
        saver->failed = true;
        saver->failure = (*work)->failure;
        work_free(*work);
    }
    vec_free(&saver->held);
}

void saver_finish(struct saver *saver)
{
    submit_retry(saver);
    worker_submit(saver->files, rescue, saver);
    saver_wait(saver);
}

static void announce_stream(void *context)
{
    struct work *work = context;
    const struct rv_file *file = &work->saver->own;
    announce(work, file, file->output.in_place ? -1 : file->fd);
}

void saver_announce_stream(struct saver *saver, char *headline, uint64_t triggers_from_ns)
{
    struct work *work =
        work_new(saver, (struct save_job){SAVE_OWN, .headline = headline, .client = -1});
    work->path = must_strdup(saver->options->output);
    work->triggers_from_ns = triggers_from_ns ?: UINT64_MAX;
    worker_submit(saver->files, announce_stream, work);
}

static void dump(void *context)
{
    struct work *work = context;
    bool written = snapshot_write(work->job.snapshot, work->fd) == 0;
    char *cause = must_format("%d", written ? 0 : errno);
    close(work->fd);
    work->saver->dumps_waiting--;
    /* The client knows the file's name, so it makes the message. */
    control_answer(work->job.client, true, cause);
    free(cause);
    work_free(work);
}

void saver_dump(struct saver *saver, struct snapshot *snapshot, int fd, int client)
{
    struct work *work = work_new(saver, (struct save_job){.snapshot = snapshot, .client = client});
    work->fd = fd;
    saver->dumps_waiting++;
    worker_submit(saver->dumps, dump, work);
}

static void say_and_free(void *text)
{
    say("%s", (char *)text);
    free(text);
}

void saver_say(struct saver *saver, char *text)
{
    worker_submit(saver->files, say_and_free, text);
}

void saver_wait(struct saver *saver)
{
    worker_wait(saver->files);
    worker_wait(saver->dumps);
}

void saver_add_outcome(struct saver *saver, const struct recording_info *info)
{
    const struct output *output = &saver->own.output;
    if (!output->path || saver->own.convert || saver->own_has_outcome)
        return;
    struct buffer record = {0};
    record_put_info(&record, &(struct recording_info){.outcome = info->outcome,
                                                      .outcome_code = info->outcome_code});
    if (!output->in_place)
        lseek(output->fd, 0, SEEK_END);
    if (file_write_all(output->fd, record.items, record.count) < 0 && !output->in_place)
        say("cannot add the command's exit status to %s: %m", output->path);
    vec_free(&record);
}

void saver_close(struct saver *saver)
{
    worker_free(saver->files);
    worker_free(saver->dumps);
    worker_free(saver->hooks);
    rv_file_close(&saver->own);
    for (unsigned kind = 0; kind < SAVE_OWN; kind++)
        series_free(&saver->series[kind]);
    free(saver->series_name);
    free(saver->message);
}
