#include "queues/readback.h"

#include "queues/submission.h"

#define NAP_NS 16000000
#define WAIT_STEP_NS 50000000
#define CORRELATION_INTERVAL_NS 50000000
#define MAX_CLOCK_ERROR_NS 50000000

static void *create_buffer(void *driver, uint32_t count)
{
    (void)driver;
    return malloc(count * sizeof(uint32_t));
}

static void delete_buffer(void *driver, void *buffer)
{
    (void)driver;
    free(buffer);
}

static void record_timestamp(void *driver, void *stream, void *buffer, uint32_t index,
                             uint32_t flags)
{
    (void)driver, (void)flags;
    ((uint32_t *)buffer)[index] = *(const uint32_t *)stream;
}

/* To wait in the driver is to be woken for each submission, or with some drivers to spin. After a
 * nap, several are usually done. An estimate, though, is better the sooner it sees an end. */
static bool await(const struct device *device, VkFence fence)
{
    if (device->can_calibrate && !device->exit_deadline_ns) {
        VkResult result = device->next.WaitForFences(device->handle, 1, &fence, VK_TRUE, 0);
        if (result != VK_TIMEOUT)
            return result == VK_SUCCESS;
        nanosleep(&(struct timespec){.tv_nsec = NAP_NS}, NULL);
    }
    for (;;) {
        uint64_t deadline_ns = device->exit_deadline_ns;
        bool is_late = deadline_ns && now_ns() > deadline_ns;
        VkResult result = device->next.WaitForFences(device->handle, 1, &fence, VK_TRUE,
                                                     is_late ? 0 : WAIT_STEP_NS);
        if (result != VK_TIMEOUT || is_late)
            return result == VK_SUCCESS;
    }
}

/* Bracketing the device's clock with ours works whichever host clocks the driver knows. Unlike
 * rearview_gpu_clock_correlate(), this adds no pair after a read that failed. */
static void correlate(struct queue *queue)
{
    const struct device *device = queue->device;
    VkCalibratedTimestampInfoEXT info = {
        .sType = VK_STRUCTURE_TYPE_CALIBRATED_TIMESTAMP_INFO_EXT,
        .timeDomain = VK_TIME_DOMAIN_DEVICE_EXT,
    };
    uint64_t best_ticks = 0, best_ns = 0, best_span_ns = UINT64_MAX;
    for (int i = 0; i < 4; i++) {
        uint64_t ticks, deviation_ns, before_ns = now_ns();
        if (device->next.GetCalibratedTimestampsEXT(device->handle, 1, &info, &ticks,
                                                    &deviation_ns) != VK_SUCCESS)
            return;
        uint64_t span_ns = now_ns() - before_ns;
        if (span_ns < best_span_ns) {
            best_ticks = ticks;
            best_ns = before_ns + span_ns / 2;
            best_span_ns = span_ns;
        }
    }
    rearview_gpu_clock_add(queue->clock, best_ticks, best_ns);
    queue->correlated_ns = best_ns;
}

/* With no way to read the device's clock, all that is known is that work begins after it is
 * submitted and ends before it is seen to. The times are shifted no further than that demands. */
static void estimate(struct queue *queue, const struct submission *submission)
{
    const uint64_t *edges = queue->results + submission->first_result;
    if (!queue->correlated_ns) {
        rearview_gpu_clock_add(queue->clock, edges[0], submission->submitted_ns);
        queue->correlated_ns = submission->submitted_ns;
    }
    uint64_t near_ns = submission->submitted_ns - queue->shift_ns;
    uint64_t start_ns = rearview_gpu_clock_to_ns(queue->clock, edges[0], near_ns);
    int64_t least = submission->submitted_ns - start_ns;
    int64_t most = now_ns() - rearview_gpu_clock_to_ns(queue->clock, edges[1], near_ns);
    /* Work that is moved back over earlier work would be cut short by the overlap. So a large
     * correction is spread over the gaps between several submissions. */
    int64_t abutting = queue->last_ns - start_ns;
    if (queue->shift_ns > most)
        queue->shift_ns = most < abutting && abutting <= queue->shift_ns ? abutting : most;
    if (queue->shift_ns < least)
        queue->shift_ns = least;
    /* The work may then seem to end a moment from now, and the recorder cuts off future times. */
    int64_t ahead_ns = queue->shift_ns - most;
    if (ahead_ns > 0 && ahead_ns < NAP_NS)
        nanosleep(&(struct timespec){.tv_nsec = ahead_ns}, NULL);
}

/* A rate is not followed for much longer than it has been measured. */
static bool is_correlation_due(const struct queue *queue)
{
    uint64_t since_ns = now_ns() - queue->correlated_ns;
    return since_ns > CORRELATION_INTERVAL_NS ||
           since_ns > queue->correlated_ns - queue->started_ns;
}

static bool settle(struct queue *queue, struct submission *submission)
{
    const struct device *device = queue->device;
    if (!await(device, submission->fence))
        return false;
    submission->seen_ns = now_ns();
    if (!device->can_calibrate)
        estimate(queue, submission);
    else if (is_correlation_due(queue))
        correlate(queue);
    return true;
}

/* A GPU that is reset or powered down may restart its counter. One time from the far future would
 * then hold back all that follow it. The margin allows for a clock whose rate is not measured. */
static bool is_possible(const struct submission *submission, uint64_t time_ns)
{
    uint64_t margin_ns = MAX_CLOCK_ERROR_NS + (submission->seen_ns - submission->submitted_ns) / 10;
    return (int64_t)(submission->submitted_ns - time_ns) <= (int64_t)margin_ns &&
           (int64_t)(time_ns - submission->seen_ns) <= (int64_t)margin_ns;
}

static uint64_t read_timestamp(void *driver, void *buffer, uint32_t index, uint32_t flags,
                               void *flush_data)
{
    (void)flags;
    struct queue *queue = driver;
    struct submission *submission = flush_data;
    if (submission->state == SUBMISSION_PENDING)
        submission->state = settle(queue, submission) ? SUBMISSION_DONE : SUBMISSION_LOST;
    if (submission->state == SUBMISSION_LOST)
        return REARVIEW_GPU_LOST_TIMESTAMP;

    uint64_t ticks = queue->results[submission->first_result + ((const uint32_t *)buffer)[index]];
    uint64_t time_ns =
        rearview_gpu_clock_to_ns(queue->clock, ticks, submission->submitted_ns - queue->shift_ns);
    if (time_ns == REARVIEW_GPU_LOST_TIMESTAMP ||
        !is_possible(submission, time_ns + queue->shift_ns))
        return REARVIEW_GPU_LOST_TIMESTAMP;
    /* No pair is exact, but an arrow must not point back in time, nor slices overlap. */
    time_ns += queue->shift_ns;
    if (time_ns < submission->submitted_ns)
        time_ns = submission->submitted_ns;
    if (time_ns > queue->last_ns)
        queue->last_ns = time_ns;
    return queue->last_ns;
}

static void delete_flush_data(void *driver, void *flush_data)
{
    (void)driver;
    ((struct submission *)flush_data)->is_read = true;
}

bool readback_start(struct queue *queue)
{
    queue->clock =
        rearview_gpu_clock_new(queue->device->ns_per_tick, queue->family->timestamp_bits);
    if (queue->clock && queue->device->can_calibrate)
        correlate(queue);
    queue->started_ns = queue->correlated_ns;
    return queue->clock;
}

const struct rearview_gpu_callbacks readback_callbacks = {
    .create_buffer = create_buffer,
    .delete_buffer = delete_buffer,
    .record_timestamp = record_timestamp,
    .read_timestamp = read_timestamp,
    .delete_flush_data = delete_flush_data,
};
