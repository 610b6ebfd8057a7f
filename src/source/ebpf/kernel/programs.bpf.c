/* The programs that run in the kernel, as one object. They see every switch and wake on the
 * machine, and send up only what concerns a thread in `threads`. ../programs.h says what they
 * provide. */
#include "../../../code/symbols/kernel_question.h"
#include "crashes.h"
#include "samples.h"
#include "switches.h"
#include "wakers.h"

char licence_text[] SEC("license") = "Dual MIT/GPL";

SEC("syscall")
int set_up(struct ebpf_setup *argument)
{
    struct task_struct *recorder = (struct task_struct *)bpf_get_current_task();
    struct pid *pid = BPF_CORE_READ(recorder, thread_pid);
    our_level = BPF_CORE_READ(pid, level);
    our_namespace = upid_at(pid, our_level).ns;
    setup.preempt_count_offset = argument->preempt_count_offset;
    setup.softnet_offset = argument->softnet_offset;
    setup.follows_children = argument->follows_children;
    setup.stack_size = argument->stack_size;
    setup.logged_cpus = argument->logged_cpus;
    setup.sees_switch_end = argument->sees_switch_end;

    char start[] = "__sched_text_start", end[] = "__sched_text_end";
    bpf_kallsyms_lookup_name(start, sizeof start, 0, &setup.sched_text_start);
    bpf_kallsyms_lookup_name(end, sizeof end, 0, &setup.sched_text_end);
    argument->sched_text_start = setup.sched_text_start;
    argument->sched_text_end = setup.sched_text_end;
    return 0;
}

SEC("syscall")
int name_address(struct kernel_question *question)
{
    static const char format[] = "%pS";
    char answer[sizeof question->answer] __attribute__((aligned(8))) = "";
    uint64_t address = question->address;
    bpf_snprintf(answer, sizeof answer, format, &address, sizeof address);
    __builtin_memcpy(question->answer, answer, sizeof answer);
    return 0;
}
