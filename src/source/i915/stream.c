#include "source/i915/stream.h"

#include <errno.h>
#include <libdrm/i915_drm.h>
#include <poll.h>
#include <unistd.h>

#include "base/file.h"
#include "event/clock.h"
#include "event/clock_map.h"
#include "source/i915/equations.h"

#define MAX_EXPONENT 31
#define TIMESTAMP_REGISTER 0x2358
#define REVISION_WITH_POLL_PERIOD 5
#define MAX_RATE_PATH "/proc/sys/dev/i915/oa_max_sample_rate"
#define DEFAULT_MAX_RATE 100000

static uint64_t period_of(const struct gpu *gpu, unsigned exponent)
{
    uint64_t hz = gpu->device.timestamp_hz;
    return ((UINT64_C(2) << exponent) * SECOND + hz / 2) / hz;
}

static int choose_exponent(const struct gpu *gpu, uint64_t period_ns, struct error *err)
{
    if (period_ns < period_of(gpu, 0) || period_ns > period_of(gpu, MAX_EXPONENT))
        return error_usage(err, "a period of %s is out of range: this GPU's are from %s to %s",
                           format_duration(period_ns).text, format_duration(period_of(gpu, 0)).text,
                           format_duration(period_of(gpu, MAX_EXPONENT)).text);
    int exponent = 0;
    while (exponent < MAX_EXPONENT &&
           2 * period_ns > period_of(gpu, exponent) + period_of(gpu, exponent + 1))
        exponent++;
    return exponent;
}

static uint64_t registered_id(const struct gpu *gpu, const struct oa_set *set)
{
    char text[32] = "";
    if (*gpu->folder)
        file_read_text(text, sizeof text, "%s/metrics/%s/id", gpu->folder, set->uuid);
    return strtoull(text, NULL, 10);
}

/* Gives the id, or -1 with errno set. */
static int add_configuration(const struct gpu *gpu, const struct oa_set *set)
{
    struct buffer words[OA_REGISTER_KINDS] = {0};
    vec_each (list, &set->registers)
        if (oa_condition(list->availability, &gpu->device) > 0)
            buffer_bytes(&words[list->kind], list->words.items,
                         list->words.count * sizeof(uint32_t));
    const size_t pair_size = 2 * sizeof(uint32_t);
    struct drm_i915_perf_oa_config config = {
        .n_mux_regs = (uint32_t)(words[OA_REGISTERS_MUX].count / pair_size),
        .n_boolean_regs = (uint32_t)(words[OA_REGISTERS_BOOLEAN].count / pair_size),
        .n_flex_regs = (uint32_t)(words[OA_REGISTERS_FLEX].count / pair_size),
        .mux_regs_ptr = (uintptr_t)words[OA_REGISTERS_MUX].items,
        .boolean_regs_ptr = (uintptr_t)words[OA_REGISTERS_BOOLEAN].items,
        .flex_regs_ptr = (uintptr_t)words[OA_REGISTERS_FLEX].items,
    };
    memcpy(config.uuid, set->uuid, sizeof config.uuid);
    int id = gpu_ioctl(gpu, DRM_IOCTL_I915_PERF_ADD_CONFIG, &config), failure = errno;
    for (size_t i = 0; i < COUNT_OF(words); i++)
        vec_free(&words[i]);
    errno = failure;
    return id;
}

/* One that the kernel has already is somebody else's, and stays. Gives 0 on failure. */
static uint64_t register_set(struct oa_stream *stream, const struct oa_set *set, struct error *err)
{
    uint64_t known = registered_id(stream->gpu, set);
    if (known)
        return known;
    vec_each (list, &set->registers) {
        if (oa_condition(list->availability, &stream->gpu->device) < 0) {
            error_fill(err, false,
                       "cannot tell which registers of %s this GPU needs; oa-%s.xml may be newer "
                       "than this Rearview",
                       set->symbol, stream->gpu->device.chip->metrics);
            return 0;
        }
    }
    int id = add_configuration(stream->gpu, set), failure = errno;
    if (id > 0)
        return stream->added_id = (uint64_t)id;
    struct diagnosis denial = gpu_denial(failure);
    if (denial.cause)
        error_fill(err, false, "%s", diagnosis_text(denial).text);
    else
        error_fill(err, false,
                   "the kernel refuses the registers of %s: %m; it may be older than this GPU, or "
                   "oa-%s.xml may be damaged",
                   set->symbol, stream->gpu->device.chip->metrics);
    return failure == EADDRINUSE ? registered_id(stream->gpu, set) : 0;
}

static int explain_refusal(const struct oa_stream *stream, struct error *err)
{
    int failure = errno;
    long max_rate = file_read_number(MAX_RATE_PATH, DEFAULT_MAX_RATE);
    uint64_t rate = SECOND / stream->period_ns;
    if (is_denial(failure) && rate > (uint64_t)max_rate)
        return error_set(
            err,
            "there is no permission for a period of %s; use a longer one, or run: "
            "sudo sysctl dev.i915.oa_max_sample_rate=%lu dev.i915.perf_stream_paranoid=0",
            format_duration(stream->period_ns).text, (unsigned long)rate + 1);
    if (is_denial(failure))
        return error_set(err, "%s", diagnosis_text(gpu_denial(failure)).text);
    if (failure == EBUSY)
        return error_set(err, "another program is using the GPU's OA unit, which serves one at a "
                              "time; stop that program first");
    errno = failure;
    return error_set(err, "the kernel refuses to open a stream of OA reports: %m; see dmesg");
}

int oa_stream_open(struct oa_stream *stream, struct gpu *gpu, const struct oa_set *set,
                   uint64_t period_ns, uint64_t poll_ns, clockid_t clock, struct buffer *out,
                   struct error *err)
{
    *stream = (struct oa_stream){.gpu = gpu, .fd = -1, .poll_ns = poll_ns, .clock = clock};
    if (set->is_media)
        return error_set(err,
                         "%s is a set of the media engines' OA unit, and Rearview records only "
                         "the render engine's",
                         set->symbol);
    int exponent = choose_exponent(gpu, period_ns, err);
    uint64_t id = exponent < 0 ? 0 : register_set(stream, set, err);
    if (!id || oa_stream_correlate(stream, out, err) < 0)
        return -1;
    stream->period_ns = period_of(gpu, (unsigned)exponent);
    snprintf(gpu->device.set_name, sizeof gpu->device.set_name, "%s", set->symbol);
    snprintf(gpu->device.set_uuid, sizeof gpu->device.set_uuid, "%s", set->uuid);
    const uint64_t properties[][2] = {
        {DRM_I915_PERF_PROP_SAMPLE_OA, true},
        {DRM_I915_PERF_PROP_OA_METRICS_SET, id},
        {DRM_I915_PERF_PROP_OA_FORMAT, gpu->device.layout->format},
        {DRM_I915_PERF_PROP_OA_EXPONENT, (uint64_t)exponent},
        {DRM_I915_PERF_PROP_POLL_OA_PERIOD, poll_ns},
    };
    bool can_set_poll = gpu->perf_revision >= REVISION_WITH_POLL_PERIOD;
    struct drm_i915_perf_open_param request = {
        .flags = I915_PERF_FLAG_FD_CLOEXEC | I915_PERF_FLAG_FD_NONBLOCK,
        .num_properties = COUNT_OF(properties) - !can_set_poll,
        .properties_ptr = (uintptr_t)properties,
    };
    stream->poll_ns = can_set_poll ? poll_ns : OA_DEFAULT_POLL_NS;
    stream->fd = gpu_ioctl(gpu, DRM_IOCTL_I915_PERF_OPEN, &request);
    return stream->fd < 0 ? explain_refusal(stream, err) : 0;
}

void oa_stream_close(struct oa_stream *stream)
{
    if (stream->gpu)
        file_close(&stream->fd);
    if (stream->added_id)
        gpu_ioctl(stream->gpu, DRM_IOCTL_I915_PERF_REMOVE_CONFIG, &stream->added_id);
    stream->added_id = 0;
}

int oa_stream_read(struct oa_stream *stream, struct buffer *out, struct error *err)
{
    vec_reserve(out, out->count + OA_READ_SIZE);
    ssize_t size = TEMP_FAILURE_RETRY(read(stream->fd, out->items + out->count, OA_READ_SIZE));
    if (size < 0 && errno != EAGAIN)
        return error_set(err, "cannot read the GPU's reports: %m; see dmesg");
    struct oa_reader reader = {.left = cursor_over(out->items + out->count, (size_t)MAX(size, 0))};
    for (struct oa_record record; oa_reader_next(&reader, &record);) {
        stream->reports += record.type == OA_RECORD_SAMPLE;
        stream->losses +=
            record.type == OA_RECORD_REPORT_LOST || record.type == OA_RECORD_BUFFER_LOST;
        out->count += OA_HEADER_SIZE + record.payload.left;
    }
    if (reader.left.left)
        return error_set(err, "the kernel gave part of a report; see dmesg");
    return size > 0;
}

void oa_stream_await(const struct oa_stream *stream, uint64_t limit_ns)
{
    uint64_t wait_ns = MIN(limit_ns, stream->poll_ns + MILLISECOND);
    ppoll(&(struct pollfd){.fd = stream->fd, .events = POLLIN}, 1,
          &(struct timespec){(time_t)(wait_ns / SECOND), (long)(wait_ns % SECOND)}, NULL);
}

static void put_correlation(struct buffer *out, uint64_t time_ns, uint64_t ticks)
{
    uint64_t pair[] = {htole64(time_ns), htole64(ticks)};
    oa_record_put(out, OA_RECORD_CORRELATION, pair, sizeof pair);
}

/* IGT's reader compares only the bits that a report has, and aborts on a report that lies between
 * the last correlation and their wrap. One at the last tick before the wrap leaves no such place.
 */
static void mark_wrap(const struct oa_stream *stream, struct tick_pair now, struct buffer *out)
{
    uint64_t mask = UINT32_MAX >> stream->gpu->device.layout->tick_shift;
    uint64_t last = stream->correlated_ticks, edge = last | mask, step = (now.ticks - last) & mask;
    if (!stream->correlated_ns || edge == last || step <= edge - last)
        return;
    unsigned __int128 elapsed_ns = now.time_ns - stream->correlated_ns;
    put_correlation(out, stream->correlated_ns + (uint64_t)(elapsed_ns * (edge - last) / step),
                    edge);
}

struct gpu_clock {
    const struct gpu *gpu;
    int failure; /* An errno. */
};

static uint64_t read_gpu_clock(void *context)
{
    struct gpu_clock *clock = context;
    struct drm_i915_reg_read request = {.offset = TIMESTAMP_REGISTER | I915_REG_READ_8B_WA};
    if (gpu_ioctl(clock->gpu, DRM_IOCTL_I915_REG_READ, &request) < 0)
        clock->failure = errno;
    return request.val;
}

int oa_stream_correlate(struct oa_stream *stream, struct buffer *out, struct error *err)
{
    const struct gpu *gpu = stream->gpu;
    struct gpu_clock gpu_clock = {gpu, 0};
    struct clock_bracket read = clock_bracket(clock_reader_of(&stream->clock),
                                              (struct clock_reader){read_gpu_clock, &gpu_clock});
    if (gpu_clock.failure)
        return error_set(err, "cannot read the GPU's clock: %s; see dmesg",
                         strerror(gpu_clock.failure));
    struct tick_pair best = {read.inner, read.outer};
    /* The format has a fixed ratio of a report's ticks to the register's, and the firmware may have
     * set another. */
    best.ticks = best.ticks * MAX(gpu->device.timestamp_hz / gpu->register_hz, 1) >>
                 gpu->device.layout->tick_shift;
    mark_wrap(stream, best, out);
    put_correlation(out, best.time_ns, best.ticks);
    stream->correlated_ns = best.time_ns;
    stream->correlated_ticks = best.ticks;
    return 0;
}

char *oa_stream_describe(const struct oa_stream *stream)
{
    const struct oa_device *device = &stream->gpu->device;
    bool may_wrap = (double)stream->period_ns / SECOND * device->max_hz > UINT32_MAX;
    return must_format("%s on %s (0x%04x) with a period of %s%s", device->set_name,
                       device->chip->name, device->pci_id, format_duration(stream->period_ns).text,
                       may_wrap ? ", in which 32-bit counters can wrap unseen" : "");
}
