#include "source/waits/releases/probes.h"

#include <fnmatch.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>

#include "source/waits/blockers/thread_ids.h"
#include "source/waits/objects/futexes.h"

static const char *const function_names[PROBE_END] = {
    [PROBE_SYSCALL] = "syscall",
    [PROBE_COND_SIGNAL] = "pthread_cond_signal",
    [PROBE_COND_BROADCAST] = "pthread_cond_broadcast",
    [PROBE_SEM_POST] = "sem_post",
    [PROBE_MUTEX_UNLOCK] = "pthread_mutex_unlock",
    [PROBE_KILL] = "kill",
    [PROBE_WRITE] = "write",
    [PROBE_SEND] = "send",
    [PROBE_READ] = "read",
};

/* --- Choosing. --- */

static void choose(struct probe_choice *choice, enum probe_kind kind)
{
    for (size_t i = 0; i < PROBES_PER_WAIT && choice->kinds[i] != kind; i++) {
        if (!choice->kinds[i]) {
            choice->kinds[i] = kind;
            return;
        }
    }
}

static struct probe_choice probes_for_futex(const struct futex *futex, bool must_share)
{
    /* Such code writes the word for many reasons, but asks the kernel to wake for only one. */
    if (futex->caller == CALLER_SYSCALL)
        return (struct probe_choice){{PROBE_SYSCALL}};
    if (must_share && futex->caller == CALLER_SEMAPHORE)
        return (struct probe_choice){{PROBE_SEM_POST}};
    if (must_share && futex->caller == CALLER_MUTEX)
        return (struct probe_choice){{PROBE_MUTEX_UNLOCK}};
    /* musl's waiter sleeps on a word of its own stack, and with FUTEX_WAIT. */
    if (must_share && futex->caller == CALLER_CONDITION && futex->command == FUTEX_WAIT_BITSET)
        return (struct probe_choice){{PROBE_COND_SIGNAL, PROBE_COND_BROADCAST}};
    return (struct probe_choice){{PROBE_WORD}};
}

static void read_members(struct survey *survey, struct wait *wait)
{
    char name[MAX_OBJECT_NAME];
    struct socket_peer peer;
    vec_each (member, &wait->descriptors)
        if (!member->file.inode && descriptor_read(wait->tid, member, name) &&
            member->waited_on == WAITED_ON_SOCKET &&
            sockets_find(&survey->sockets, wait->tid, member->fd, member->file.inode,
                         wait->urgency != URGENCY_NONE, &peer))
            member->peer_inode = peer.inode;
}

static bool is_on_signal(const struct wait *wait)
{
    vec_each (member, &wait->descriptors)
        if (member->waited_on == WAITED_ON_SIGNAL)
            return true;
    return wait->waited_on == WAITED_ON_SIGNAL;
}

struct probe_choice probes_for(struct survey *survey, struct wait *wait, bool must_share)
{
    struct probe_choice choice = {0};
    if (wait->waited_on == WAITED_ON_FUTEX)
        return probes_for_futex(&wait->futex, must_share);
    if (wait->waited_on == WAITED_ON_FILE_LOCK)
        return choice;
    read_members(survey, wait);
    if (is_on_signal(wait)) {
        wait->inner_pid = wait->inner_pid ?: thread_inner_id(wait->pid);
        wait->pid_namespace = namespace_of_process(survey, wait->pid);
        choose(&choice, PROBE_KILL);
    }
    vec_each (member, &wait->descriptors) {
        if (member->is_written && member->waited_on == WAITED_ON_PIPE)
            choose(&choice, PROBE_READ);
        else if (!member->is_written &&
                 (member->waited_on == WAITED_ON_PIPE || member->eventfd_id || member->peer_inode))
            choose(&choice, PROBE_WRITE);
        if (!member->is_written && member->peer_inode)
            choose(&choice, PROBE_SEND);
    }
    return choice;
}

/* --- Placing. --- */

/* glibc keeps old versions of some functions under the same name. They are short wrappers. */
static uint64_t find_function(const struct mapping *mapping, const char *name)
{
    const struct symbols *symbols = module_symbols(mapping->module);
    const struct symbol *largest = NULL;
    vec_each (symbol, &symbols->named)
        if (!(symbol->flags & (SYMBOL_RESOLVER | SYMBOL_STUB)) &&
            (!largest || symbol->size > largest->size) &&
            strcmp(symbol_name(symbols, symbol), name) == 0)
            largest = symbol;
    uint64_t address = largest ? largest->start + mapping->bias : 0;
    return address >= mapping->start && address < mapping->end ? address : 0;
}

/* A program that has mapped no C library has its own copy. */
static uint64_t function_in(const struct address_space *space, const char *name)
{
    bool has_libc = false;
    vec_each (mapping, space)
        has_libc |= module_is_libc(mapping->module);
    vec_each (mapping, space) {
        const struct module *module = mapping->module;
        uint64_t address = module->fd >= 0 && !module->runtime && module->path[0] == '/' &&
                                   module_is_libc(module) == has_libc
                               ? find_function(mapping, name)
                               : 0;
        if (address)
            return address;
    }
    return 0;
}

/* Where a process has the wait's futex, or 0. */
static uint64_t word_in(struct survey *survey, const struct wait *wait, pid_t pid, pid_t tid)
{
    const struct futex *futex = &wait->futex;
    return pid == wait->pid   ? futex->address
           : futex->is_shared ? survey_shared_address(survey, pid, tid, futex->file, futex->offset)
                              : 0;
}

uint64_t probe_address(struct survey *survey, const struct wait *wait, enum probe_kind kind,
                       const struct task *task)
{
    pid_t pid = task->process->pid;
    if (wait->waited_on == WAITED_ON_FUTEX) {
        uint64_t word = word_in(survey, wait, pid, task->tid);
        if (!word || kind == PROBE_WORD)
            return word;
    } else if (wait->blocker.pid && wait->blocker.pid != pid) {
        return 0;
    }
    struct map *functions = &survey_process(survey, pid)->functions;
    if (!map_number(functions, kind))
        map_set_number(functions, kind,
                       1 + function_in(&task->process->code.space, function_names[kind]));
    return map_number(functions, kind) - 1;
}

/* --- Judging. --- */

/* The first match counts. Other code may be doing either. */
static const struct {
    const char *pattern;
    bool is_release;
} writers[] = {
    {"pthread_*unlock*", true},
    {"pthread_cond_signal*", true},
    {"pthread_cond_broadcast*", true},
    {"private_cond_signal", true},
    {"sem_post", true},
    {"new_sem_post", true},
    {"pthread_barrier_wait", true},
    {"*lock_contended*", false},
    {"pthread_*lock*", false},
    {"pthread_*wait*", false},
    {"lll_lock_wait*", false},
    {"*sem_*wait*", false},
};

/* Code of the C library that has no name is judged by its caller there. */
static bool resolve_write(struct hit *hit, const struct raw_stack *stack)
{
    const struct frame *frames = stack->frames;
    for (size_t i = 0; i < stack->depth && frames[i].module == frames[0].module; i++) {
        const char *name = plain_function_name(&frames[i]);
        for (size_t j = 0; j < COUNT_OF(writers); j++)
            if (fnmatch(writers[j].pattern, name, 0) == 0)
                return hit->is_release = writers[j].is_release;
        if (!frames[i].module || !module_is_libc(frames[i].module))
            break;
    }
    return true;
}

bool hit_resolve(struct hit *hit, const struct raw_stack *stack)
{
    if (hit->kind == PROBE_WORD)
        return resolve_write(hit, stack);
    hit->is_release = true;
    if (hit->kind == PROBE_SYSCALL) {
        unsigned command = (unsigned)hit->args[2] & (unsigned)FUTEX_CMD_MASK;
        return hit->args[0] == SYS_futex &&
               (command == FUTEX_WAKE || command == FUTEX_WAKE_BITSET || command == FUTEX_WAKE_OP);
    }
    if (hit->kind == PROBE_KILL)
        return (int)hit->args[1] != 0;
    if (hit->kind != PROBE_WRITE && hit->kind != PROBE_SEND && hit->kind != PROBE_READ)
        return true;
    char name[MAX_OBJECT_NAME];
    hit->descriptor.fd = (int)hit->args[0];
    return hit->args[2] && descriptor_read(hit->pid, &hit->descriptor, name);
}

static bool reaches_member(const struct hit *hit, const struct descriptor *member)
{
    const struct descriptor *used = &hit->descriptor;
    if (used->waited_on != member->waited_on || member->is_written != (hit->kind == PROBE_READ))
        return false;
    if (member->waited_on == WAITED_ON_SOCKET)
        return !member->is_written && member->peer_inode == used->file.inode;
    if (member->waited_on == WAITED_ON_EVENTFD)
        return member->eventfd_id && member->eventfd_id == used->eventfd_id;
    return member->waited_on == WAITED_ON_PIPE && file_id_equal(member->file, used->file);
}

bool hit_concerns(struct survey *survey, const struct hit *hit, const struct wait *wait)
{
    if (probe_is_for_faults(hit->kind) || hit->tid == wait->tid)
        return false;
    if (hit->kind == PROBE_KILL)
        return wait->inner_pid && (uint32_t)hit->args[0] == wait->inner_pid &&
               hit->pid_namespace == wait->pid_namespace;
    if (hit->descriptor.file.inode) {
        vec_each (member, &wait->descriptors)
            if (reaches_member(hit, member))
                return true;
        return false;
    }
    uint64_t word =
        wait->waited_on == WAITED_ON_FUTEX ? word_in(survey, wait, hit->pid, hit->tid) : 0;
    if (!word)
        return false;
    if (hit->kind == PROBE_COND_SIGNAL || hit->kind == PROBE_COND_BROADCAST)
        return wait->futex.caller == CALLER_CONDITION &&
               word - hit->args[0] < sizeof(pthread_cond_t);
    if (hit->kind == PROBE_MUTEX_UNLOCK)
        return wait->futex.caller == CALLER_MUTEX && word - hit->args[0] < sizeof(uint64_t);
    return word == (hit->kind == PROBE_WORD ? hit->address : hit->args[hit->kind == PROBE_SYSCALL]);
}
