#include "source/ebpf/programs.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "base/file.h"
#include "base/vec.h"
#include "source/ebpf/kernel_types.h"

/* The build makes these from kernel/programs.bpf.c. */
extern const unsigned char ebpf_object[];
extern const size_t ebpf_object_size;

_Static_assert(offsetof(struct ebpf_switch_log, head) ==
                   offsetof(struct perf_event_mmap_page, data_head),
               "a log is read as a perf ring");

struct ebpf_programs {
    struct bpf_object *object;
    VEC(struct bpf_link *) links;
    int threads_fd, python_fd, output_fds[EBPF_OUTPUT_COUNT], on_sample_fd, controls_fd,
        kept_events_fd, known_stacks_fd;
    struct ebpf_switch_log *logs;
    size_t logs_size;
    struct ring_buffer *alarm;
};

static const char *const output_names[] = {"notices", "stacks", "doorbells", "samples"};

/* Asks before libbpf spends time on reading the kernel's types. */
static bool is_permitted(void)
{
    return libbpf_probe_bpf_prog_type(BPF_PROG_TYPE_RAW_TRACEPOINT, NULL) == 1;
}

static int ignore_record(void *context, void *data, size_t size)
{
    (void)context, (void)data, (void)size;
    return 0;
}

static struct bpf_object *open_object(const char *kernel_types)
{
    LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = "rearview",
                .btf_custom_path = kernel_types);
    return bpf_object__open_mem(ebpf_object, ebpf_object_size, &options);
}

static int read_kernel_types(struct ebpf_setup *setup, struct error *why)
{
    struct bpf_object *object = open_object(NULL);
    int fd = object ? kernel_types_read(bpf_object__btf(object), setup, why)
                    : error_set(why, "eBPF did not open: %m");
    bpf_object__close(object);
    return fd;
}

static int load(struct ebpf_programs *programs, int types_fd, struct ebpf_setup *setup,
                struct error *why)
{
    char types[32];
    snprintf(types, sizeof types, "/proc/self/fd/%d", types_fd);
    struct bpf_object *object = programs->object = open_object(types);
    const char *unused = setup->sees_switch_end ? "on_self_interrupt" : "on_switch_end";
    if (!object ||
        bpf_program__set_autoload(bpf_object__find_program_by_name(object, unused), false) < 0 ||
        bpf_map__set_max_entries(bpf_object__find_map_by_name(object, "cpus"),
                                 (uint32_t)libbpf_num_possible_cpus()) < 0 ||
        bpf_map__set_max_entries(bpf_object__find_map_by_name(object, "switch_logs"),
                                 setup->logged_cpus ?: 1) < 0 ||
        bpf_map__set_max_entries(bpf_object__find_map_by_name(object, "stacks"),
                                 (uint32_t)libbpf_num_possible_cpus() * EBPF_STACK_SIZES) < 0 ||
        bpf_object__load(object) < 0)
        return error_set(
            why, "eBPF did not load (%m); it needs Linux 5.17, and LIBBPF_LOG_LEVEL=1 shows more");
    programs->threads_fd = bpf_object__find_map_fd_by_name(object, "threads");
    programs->python_fd = bpf_object__find_map_fd_by_name(object, "python_layouts");
    programs->controls_fd = bpf_object__find_map_fd_by_name(object, ".data.controls");
    programs->kept_events_fd = bpf_object__find_map_fd_by_name(object, "kept_events");
    programs->known_stacks_fd = bpf_object__find_map_fd_by_name(object, "known_stacks");
    for (size_t i = 0; i < EBPF_OUTPUT_COUNT; i++)
        programs->output_fds[i] = bpf_object__find_map_fd_by_name(object, output_names[i]);

    programs->on_sample_fd = bpf_program__fd(bpf_object__find_program_by_name(object, "on_sample"));
    size_t size = (setup->logged_cpus ?: 1) * sizeof *programs->logs;
    void *logs = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED,
                      bpf_object__find_map_fd_by_name(object, "switch_logs"), 0);
    if (logs == MAP_FAILED)
        return error_set(why, "eBPF cannot map its log of switches: %m");
    programs->logs = logs;
    programs->logs_size = size;
    programs->alarm = ring_buffer__new(ebpf_alarm_fd(programs), ignore_record, NULL, NULL);
    if (!programs->alarm)
        return error_set(why, "eBPF cannot map its alarm: %m");

    struct bpf_program *first = bpf_object__find_program_by_name(object, "set_up"), *program;
    LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = setup, .ctx_size_in = sizeof *setup);
    if (bpf_prog_test_run_opts(bpf_program__fd(first), &run) < 0)
        return error_set(why, "eBPF did not start: %m");
    bpf_object__for_each_program(program, object)
    {
        if (bpf_program__type(program) != BPF_PROG_TYPE_TRACING || !bpf_program__autoload(program))
            continue;
        struct bpf_link *link = bpf_program__attach(program);
        if (!link)
            return error_set(why, "eBPF cannot attach to %s: %m",
                             bpf_program__section_name(program));
        vec_push(&programs->links, link);
    }
    return 0;
}

struct ebpf_programs *ebpf_programs_load(struct ebpf_setup *setup, struct error *why)
{
    if (!getenv("LIBBPF_LOG_LEVEL"))
        libbpf_set_print(NULL);
    if (!is_permitted()) {
        error_fill(why, false, "eBPF is not permitted here; it needs CAP_BPF and CAP_PERFMON");
        return NULL;
    }
    struct ebpf_programs *programs = must_calloc(1, sizeof *programs);
    int types_fd = read_kernel_types(setup, why);
    bool is_loaded = types_fd >= 0 && load(programs, types_fd, setup, why) == 0;
    file_close(&types_fd);
    if (is_loaded)
        return programs;
    ebpf_programs_free(programs);
    return NULL;
}

struct ebpf_switch_log *ebpf_switch_log(const struct ebpf_programs *programs, int cpu)
{
    return &programs->logs[cpu];
}

int ebpf_alarm_fd(const struct ebpf_programs *programs)
{
    return bpf_object__find_map_fd_by_name(programs->object, "alarm");
}

void ebpf_alarm_clear(struct ebpf_programs *programs)
{
    ring_buffer__consume(programs->alarm);
}

int ebpf_open_kernel_namer(const struct ebpf_programs *programs)
{
    int fd = bpf_program__fd(bpf_object__find_program_by_name(programs->object, "name_address"));
    return fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

int ebpf_pass_samples_on(const struct ebpf_programs *programs, int event_fd)
{
    return ioctl(event_fd, PERF_EVENT_IOC_SET_BPF, programs->on_sample_fd);
}

void ebpf_set_controls(const struct ebpf_programs *programs, const struct ebpf_controls *controls)
{
    bpf_map_update_elem(programs->controls_fd, &(uint32_t){0}, controls, BPF_ANY);
}

int ebpf_keep_event(const struct ebpf_programs *programs, uint32_t slot, int event_fd)
{
    return bpf_map_update_elem(programs->kept_events_fd, &slot, &event_fd, BPF_ANY) < 0 ? -1 : 0;
}

void ebpf_drop_event(const struct ebpf_programs *programs, uint32_t slot)
{
    bpf_map_delete_elem(programs->kept_events_fd, &slot);
}

void ebpf_set_known_stack(const struct ebpf_programs *programs, const struct ebpf_stack_key *key,
                          const struct ebpf_known_stack *stack)
{
    if (stack)
        bpf_map_update_elem(programs->known_stacks_fd, key, stack, BPF_ANY);
    else
        bpf_map_delete_elem(programs->known_stacks_fd, key);
}

void ebpf_programs_free(struct ebpf_programs *programs)
{
    if (!programs)
        return;
    vec_each (link, &programs->links)
        bpf_link__destroy(*link);
    vec_free(&programs->links);
    ring_buffer__free(programs->alarm);
    if (programs->logs)
        munmap(programs->logs, programs->logs_size);
    bpf_object__close(programs->object);
    free(programs);
}

void ebpf_set_output(struct ebpf_programs *programs, enum ebpf_output output, int index,
                     int event_fd)
{
    if (programs)
        bpf_map_update_elem(programs->output_fds[output], &index, &event_fd, BPF_ANY);
}

bool ebpf_add_thread(struct ebpf_programs *programs, pid_t tid)
{
    static const struct ebpf_thread unknown;
    return !programs ||
           bpf_map_update_elem(programs->threads_fd, &tid, &unknown, BPF_NOEXIST) == 0 ||
           errno == EEXIST;
}

void ebpf_remove_thread(struct ebpf_programs *programs, pid_t tid)
{
    if (programs)
        bpf_map_delete_elem(programs->threads_fd, &tid);
}

void ebpf_set_python(struct ebpf_programs *programs, pid_t pid, const struct python_layout *layout)
{
    if (programs && layout)
        bpf_map_update_elem(programs->python_fd, &pid, layout, BPF_ANY);
    else if (programs)
        bpf_map_delete_elem(programs->python_fd, &pid);
}
