#include "recorder/saver.h"

#include <errno.h>
#include <unistd.h>

#include "base/file.h"
#include "base/say.h"
#include "control/server.h"
#include "recorder/then.h"
#include "store/record.h"

struct work {
    struct saver *saver;
    struct save_job job;
    int fd;
};

static struct work *work_new(struct saver *saver, struct save_job job)
{
    struct work *work = must_calloc(1, sizeof *work);
    *work = (struct work){.saver = saver, .job = job};
    return work;
}

static void work_free(struct work *work)
{
    free(work->job.path);
    free(work->job.headline);
    free(work->job.obsolete);
    free(work);
}

void saver_open(struct saver *saver, const struct record_options *options)
{
    saver->options = options;
    saver->files = worker_new("rearview-save");
    saver->dumps = worker_new("rearview-dump");
    saver->hooks = worker_new("rearview-then");
}

/* The old file goes only now, since its own command may have been waiting its turn. */
static void follow_up(void *context)
{
    struct work *work = context;
    const struct record_options *options = work->saver->options;
    if (work->job.obsolete)
        unlink(work->job.obsolete);
    if (options->then)
        then_run(options->then, work->job.path, strcmp(options->output, "-") == 0);
    work_free(work);
}

static int write_file(const struct work *work, struct rv_file *file, struct error *err)
{
    if (rv_file_open(file, work->job.path, work->saver->options->convert, err) < 0)
        return -1;
    return snapshot_write(work->job.snapshot, file->fd) < 0 ? rv_file_failed(file, err)
                                                            : rv_file_publish(file, err);
}

static void announce(const struct work *work, const struct rv_file *file)
{
    const struct save_job *job = &work->job;
    char *message = rv_file_describe(file);
    say("%s%s%s", job->headline ?: "", job->headline ? "; " : "", message);
    if (job->client >= 0) {
        char *whole = realpath(job->path, NULL);
        control_answer(job->client, true, whole ?: job->path);
        free(whole);
    }
    bool is_readable = job->snapshot || !file->output.in_place;
    if (!job->is_dump && is_readable)
        work->saver->options->describe(file->fd, file->output.in_place ? NULL : job->path,
                                       job->triggers_from_ns);
    free(work->saver->message);
    work->saver->message = message;
}

static void save(void *context)
{
    struct work *work = context;
    struct saver *saver = work->saver;
    struct rv_file own = {0}, *file = work->job.is_last ? &saver->last : &own;
    struct error err;
    int result = work->job.snapshot ? write_file(work, file, &err) : 0;
    if (work->job.snapshot)
        snapshot_free(work->job.snapshot);
    saver->dumps_waiting -= work->job.is_dump;
    if (result == 0) {
        announce(work, file);
        rv_file_close(&own);
        worker_submit(saver->hooks, follow_up, work);
        return;
    }
    rv_file_close(file);
    if (work->job.client >= 0)
        control_answer(work->job.client, false, err.text);
    if (!work->job.is_last)
        say("%s", err.text);
    if (!work->job.is_dump) {
        saver->failed = true;
        error_fill(&saver->failure, false, "%s",
                   work->job.is_last ? err.text : "a snapshot could not be written");
    }
    work_free(work);
}

void saver_submit(struct saver *saver, struct save_job job)
{
    saver->dumps_waiting += job.is_dump;
    worker_submit(saver->files, save, work_new(saver, job));
}

static void dump(void *context)
{
    struct work *work = context;
    bool written = snapshot_write(work->job.snapshot, work->fd) == 0;
    char *cause = must_format("%d", written ? 0 : errno);
    close(work->fd);
    snapshot_free(work->job.snapshot);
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
    const struct output *output = &saver->last.output;
    if (!output->path || saver->last.convert)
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
    rv_file_close(&saver->last);
    free(saver->message);
}
