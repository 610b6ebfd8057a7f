#include "source/perf/plan.h"

#include <elf.h>
#include <errno.h>
#include <inttypes.h>
#include <linux/hw_breakpoint.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/file.h"
#include "base/units.h"

#define SAMPLE_OVERHEAD 512

/* How long the recorder can be kept off the CPU without loss: as wanted, and when it is worth a
 * note. */
#define WANTED_SLACK_NS (100 * MILLISECOND)
#define TIGHT_SLACK_NS (12 * MILLISECOND)

/* Some eighty hits, so that a breakpoint that proves hot is off again within half a millisecond. */
#define HITS_WAKE_SIZE (16 * KIB)

#define LARGEST_RING (16 * MIB)
#define LARGEST_TOTAL (256 * MIB)

static void set_attrs(struct channel *channels, const struct sampled_events *sampled,
                      const struct perf_access *access, const struct source_config *config)
{
    struct perf_event_attr base = perf_base_attr(access, config->clock);
    base.inherit = true;
    base.disabled = base.enable_on_exec = config->before_exec;

    struct perf_event_attr *sideband = &channels[CHANNEL_SIDEBAND].attr;
    *sideband = base;
    sideband->mmap = sideband->mmap2 = sideband->comm = sideband->comm_exec = true;
    sideband->task = sideband->context_switch = true;

    base = stack_sampling_attr(base, access, config);
    channels[CHANNEL_SAMPLES].attr = sampled->items[0].attr;
    channels[CHANNEL_SAMPLES].attr.inherit = true;
    channels[CHANNEL_SAMPLES].attr.disabled = channels[CHANNEL_SAMPLES].attr.enable_on_exec =
        config->before_exec;

    struct perf_event_attr *leaving = &channels[CHANNEL_LEAVING].attr;
    *leaving = base;
    leaving->config = PERF_COUNT_SW_CONTEXT_SWITCHES;
    leaving->sample_period = 1;

    /* An address means nothing in the next program, and would take up one of its four slots. */
    struct perf_event_attr *hits = &channels[CHANNEL_HITS].attr;
    *hits = base;
    channels[CHANNEL_HITS].wake_size = HITS_WAKE_SIZE;
    hits->type = PERF_TYPE_BREAKPOINT;
    hits->config = 0;
    hits->bp_type = HW_BREAKPOINT_X;
    hits->bp_len = ARCH_NATIVE->elf_machine == EM_X86_64 ? sizeof(long) : HW_BREAKPOINT_LEN_4;
    hits->sample_type &= ~(uint64_t)PERF_SAMPLE_CALLCHAIN;
    hits->sample_period = 1;
    hits->exclude_kernel = true;
    hits->disabled = hits->enable_on_exec = false;
    hits->remove_on_exec = access->removes_on_exec;
}

static int open_rings(struct channel *channels, const struct perf_access *access, bool with_hits,
                      size_t samples_size, size_t smallest, int epoll_fd)
{
    const size_t sizes[CHANNEL_COUNT] = {
        [CHANNEL_SIDEBAND] = MIN(access->kernel ? MIB : 256 * KIB, samples_size / 2),
        [CHANNEL_SAMPLES] = samples_size,
        [CHANNEL_HITS] = with_hits ? MAX(MIN(MIB, samples_size / 2), smallest) : 0,
        [CHANNEL_LEAVING] = access->kernel ? MAX(MIN(2 * MIB, samples_size / 2), smallest) : 0,
    };
    for (unsigned role = 0; role < CHANNEL_COUNT; role++) {
        if (sizes[role] && channel_open(&channels[role], access, sizes[role], epoll_fd) < 0) {
            int cause = errno;
            for (unsigned opened = 0; opened <= role; opened++)
                channel_close(&channels[opened]);
            errno = cause;
            return -1;
        }
    }
    return 0;
}

static struct formatted memlock_limit(void)
{
    struct rlimit limit;
    getrlimit(RLIMIT_MEMLOCK, &limit);
    return format_size(limit.rlim_cur);
}

int plan_channels(struct channel channels[CHANNEL_COUNT], const struct sampled_events *sampled,
                  const struct perf_access *access, const struct source_config *config,
                  const struct source_host *host, int epoll_fd, struct error *err)
{
    set_attrs(channels, sampled, access, config);

    /* A ring that is smaller than one sample loses every one. */
    size_t sample_size = config->stack_size + SAMPLE_OVERHEAD, smallest = 2 * (size_t)getpagesize();
    while (smallest < 2 * sample_size)
        smallest *= 2;
    size_t size = MAX(smallest, MIB);
    while (size < sample_size * config->sample_hz * WANTED_SLACK_NS / SECOND &&
           size < LARGEST_RING && 2 * size * access->cpus.count <= LARGEST_TOTAL)
        size *= 2;

    size_t wanted = size;
    bool with_hits = triggers_name_functions(&config->triggers);
    for (; open_rings(channels, access, with_hits, size, smallest, epoll_fd) < 0; size /= 2) {
        if (errno != EPERM && errno != ENOMEM)
            return perf_explain_attach(config->pid, err);
        if (size == smallest)
            return error_set(
                err,
                "the limit on locked memory (memlock, %s) leaves no room for a sample buffer; "
                "raise it (ulimit -l), stop your other profilers, or lower --stack-size",
                memlock_limit().text);
    }
    if (size < wanted && size / sample_size * SECOND / config->sample_hz < TIGHT_SLACK_NS)
        source_note(host,
                    "the limit on locked memory (memlock, %s) shrank the sample buffers to %s for "
                    "each CPU, "
                    "so samples may be lost; raise it (ulimit -l) or lower --stack-size",
                    memlock_limit().text, format_size(size).text);
    return 0;
}
