#include "i915_tools/recorder.h"

#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>

#include "base/file.h"
#include "base/output.h"
#include "base/say.h"
#include "event/clock.h"
#include "i915_tools/fifo.h"
#include "i915_tools/ring.h"

#define MESSAGE_CHECK_NS (100 * MILLISECOND)
#define LONGEST_LAST_WAIT_NS (100 * MILLISECOND)
#define LONGEST_FIRST_WAIT_NS (2 * SECOND)

struct recorder {
    const struct oa_recorder_options *options;
    struct oa_stream stream;
    struct buffer header, records;
    struct oa_ring ring;
    struct fifo_server fifo;
    struct output output; /* Without a ring. */
    int signals;
    int quit_client; /* The client that asked for the end, or -1. */
};

static int keep_records(struct recorder *recorder, struct error *err)
{
    struct cursor records = cursor_over(recorder->records.items, recorder->records.count);
    recorder->records.count = 0;
    if (recorder->ring.bytes)
        oa_ring_add(&recorder->ring, records);
    else if (file_write_all(recorder->output.fd, records.at, records.left) < 0)
        return output_failed(recorder->output.path, err);
    return 0;
}

static int correlate(struct recorder *recorder, struct error *err)
{
    return oa_stream_correlate(&recorder->stream, &recorder->records, err) < 0
               ? -1
               : keep_records(recorder, err);
}

static int drain(struct recorder *recorder, struct error *err)
{
    int result = 1;
    for (size_t reads = 0; result > 0 && reads < OA_MAX_READS; reads++) {
        result = oa_stream_read(&recorder->stream, &recorder->records, err);
        result = keep_records(recorder, err) < 0 ? -1 : result;
    }
    return MIN(result, 0);
}

/* Takes the reports up to now, and the correlation that IGT's reader needs after them. It also
 * cannot open a file that has no report, so the first two are waited for. */
static int catch_up(struct recorder *recorder, struct error *err)
{
    const struct oa_stream *stream = &recorder->stream;
    uint64_t deadline_ns = clock_now_ns(CLOCK_MONOTONIC) + LONGEST_FIRST_WAIT_NS;
    int result = drain(recorder, err);
    for (bool waits = true; result == 0 && waits;) {
        oa_stream_await(stream, LONGEST_LAST_WAIT_NS);
        result = drain(recorder, err);
        waits = stream->reports < 2 && clock_now_ns(CLOCK_MONOTONIC) < deadline_ns;
    }
    return result < 0 ? -1 : correlate(recorder, err);
}

static int write_ring(struct recorder *recorder, const char *path, struct error *err)
{
    struct output output;
    if (!recorder->stream.reports)
        return error_set(err, "cannot write %s: the GPU has given no report yet", path);
    if (output_open(&output, path, err) < 0)
        return -1;
    int result = file_write_all(output.fd, recorder->header.items, recorder->header.count) < 0 ||
                         oa_ring_write(&recorder->ring, output.fd) < 0
                     ? output_failed(path, err)
                     : output_publish(&output, err);
    output_close(&output);
    if (result == 0)
        say("wrote %s (%s)", path, format_size(recorder->header.count + recorder->ring.size).text);
    return result;
}

/* Only the stream's failure ends the recording. */
static int dump(struct recorder *recorder, const struct fifo_command *command, struct error *err)
{
    int result = catch_up(recorder, err), written = result;
    if (result == 0 && output_is_in_place(command->path))
        written = error_set(err, "cannot write %s: a dump must be a regular file", command->path);
    else if (result == 0)
        written = write_ring(recorder, command->path, err);
    /* The remedy that it names is an option of the recorder's. */
    if (result == 0 && written < 0 && strstr(err->text, " with -o"))
        *strrchr(err->text, ';') = '\0';
    if (result == 0 && written < 0)
        say("%s", err->text);
    fifo_answer(command->client, written < 0 ? err->text : NULL);
    return result;
}

/* Returns 1 when it is time to end. */
static int serve(struct recorder *recorder, struct error *err)
{
    struct fifo_command command;
    if (!fifo_server_next(&recorder->fifo, &command))
        return 0;
    if (command.verb == FIFO_DUMP)
        return dump(recorder, &command, err);
    recorder->quit_client = command.client;
    return 1;
}

static int run(struct recorder *recorder, struct error *err)
{
    const struct oa_recorder_options *options = recorder->options;
    const struct fifo_server *fifo = &recorder->fifo;
    int result = 0;
    while (result == 0) {
        struct pollfd polled[] = {{recorder->signals, POLLIN, 0},
                                  {recorder->stream.fd, POLLIN, 0},
                                  {fifo->fd, POLLIN, 0},
                                  {fifo->client >= 0 ? fifo->client : fifo->listener, POLLIN, 0}};
        uint64_t due_ns = recorder->stream.correlated_ns + options->correlation_ns;
        uint64_t wait_ns = minus(due_ns, clock_now_ns(options->clock));
        bool is_waiting = fifo_server_is_waiting(fifo);
        wait_ns = is_waiting ? MIN(wait_ns, MESSAGE_CHECK_NS) : wait_ns;
        ppoll(polled, COUNT_OF(polled),
              &(struct timespec){(time_t)(wait_ns / SECOND), (long)(wait_ns % SECOND)}, NULL);
        /* This comes first, so that after a long stop it tells a reader how often the ticks of the
         * next reports have wrapped. */
        if (clock_now_ns(options->clock) >= due_ns)
            result = correlate(recorder, err);
        if (result == 0 && polled[1].revents)
            result = drain(recorder, err);
        if (result == 0 && (polled[2].revents || polled[3].revents || is_waiting))
            result = serve(recorder, err);
        if (result == 0 && polled[0].revents)
            result = 1;
    }
    return MIN(result, 0);
}

/* SIGHUP is left alone under nohup. */
static int open_signals(void)
{
    struct sigaction hangup;
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGINT);
    sigaddset(&set, SIGTERM);
    sigaddset(&set, SIGQUIT);
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
        sigaddset(&set, SIGHUP);
    sigprocmask(SIG_BLOCK, &set, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    return signalfd(-1, &set, SFD_CLOEXEC);
}

static int start(struct recorder *recorder, struct gpu *gpu, const struct oa_set *set,
                 struct error *err)
{
    const struct oa_recorder_options *options = recorder->options;
    /* Opening a FIFO waits for its reader, and a signal must be able to end that. */
    if (options->ring_bytes ? options->output && output_check(options->output, err) < 0
                            : output_open(&recorder->output, options->output, err) < 0)
        return -1;
    recorder->signals = open_signals();
    if (oa_stream_open(&recorder->stream, gpu, set, options->period_ns, options->poll_ns,
                       options->clock, &recorder->records, err) < 0)
        return -1;
    oa_device_put(&gpu->device, &recorder->header);
    if (options->ring_bytes)
        oa_ring_init(&recorder->ring, options->ring_bytes);
    else if (file_write_all(recorder->output.fd, recorder->header.items, recorder->header.count) <
             0)
        return output_failed(options->output, err);
    if (keep_records(recorder, err) < 0 ||
        (options->ring_bytes ? fifo_server_open(&recorder->fifo, options->fifo, err)
                             : output_publish(&recorder->output, err)) < 0)
        return -1;
    char *what = oa_stream_describe(&recorder->stream);
    if (options->ring_bytes)
        say("recording %s; keeping the last %s, for rearview i915 control on %s", what,
            format_size(options->ring_bytes).text, options->fifo);
    else
        say("recording %s to %s; Ctrl-C ends it", what, options->output);
    free(what);
    return 0;
}

/* After a failure, whatever was recorded is still made readable. */
static int finish(struct recorder *recorder, int result, struct error *err)
{
    const struct oa_stream *stream = &recorder->stream;
    const char *path = recorder->options->output;
    struct error later;
    if (result < 0 || (result = catch_up(recorder, err)) < 0)
        correlate(recorder, &later);
    if (recorder->ring.bytes && path && write_ring(recorder, path, result < 0 ? &later : err) < 0)
        result = -1;
    if (!recorder->ring.bytes && result == 0)
        say("wrote %s (%s report%s)", path, format_count(stream->reports).text,
            plural(stream->reports));
    if (stream->losses)
        say("warning: reports were lost %s time%s; use a longer period with -p",
            format_count(stream->losses).text, plural(stream->losses));
    return result;
}

int oa_recorder_run(const struct oa_recorder_options *options, struct gpu *gpu,
                    const struct oa_set *set, struct error *err)
{
    struct recorder recorder = {
        .options = options, .fifo = FIFO_SERVER_CLOSED, .signals = -1, .quit_client = -1};
    int result = start(&recorder, gpu, set, err);
    if (result == 0)
        result = finish(&recorder, run(&recorder, err), err);
    oa_stream_close(&recorder.stream);
    fifo_server_close(&recorder.fifo);
    output_close(&recorder.output);
    fifo_answer(recorder.quit_client, result < 0 ? err->text : NULL);
    oa_ring_free(&recorder.ring);
    vec_free(&recorder.header);
    vec_free(&recorder.records);
    file_close(&recorder.signals);
    return result;
}
