#include "source/waits/blockers/owners.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "source/waits/blockers/thread_ids.h"
#include "source/waits/objects/futexes.h"

/* These layouts are the same on x86-64 and aarch64. */

struct glibc_mutex {
    uint32_t lock, count, owner, users, kind, spins;
    uint64_t list[2];
};

enum {
    GLIBC_TYPE = 3,
    GLIBC_RECURSIVE = 1,
    GLIBC_ROBUST = 16,
    GLIBC_SHARED = 128,
    GLIBC_ELISION = 256 | 512,
    GLIBC_CONTENDED = 2, /* In `lock`. */
};

/* Since glibc 2.25. */
struct glibc_rwlock {
    uint32_t readers, writers, phase_futex, writers_futex, padding[2], writer;
};

enum { GLIBC_WRITE_LOCKED = 1 | 2, GLIBC_FUTEX_TAKEN = 1 | 2 };

struct musl_mutex {
    uint32_t type, lock, waiters;
};

enum { MUSL_HAS_OWNER = 1 | 2 | 4, MUSL_SHARED = 128, MUSL_JOINABLE = 2 };

/* How far into musl's struct pthread its `detach_state` is. The thread's id is two words before. */
#define MUSL_DETACH_STATE (ARCH_NATIVE->elf_machine == EM_X86_64 ? 56u : 40u)

static bool read_at(const struct wait *wait, uint64_t address, void *object, size_t size)
{
    return procfs_read_memory(wait->tid, address, object, size) == (ssize_t)size;
}

static bool is_priority_inheriting(const struct futex *futex)
{

    return futex->command == FUTEX_LOCK_PI || futex->command == FUTEX_LOCK_PI2;
}

/* Each gives an id in the waiter's PID namespace, or 0. */

/* The kernel itself takes the word for an id. */
static uint32_t priority_inheriting_owner(const struct wait *wait)
{
    uint32_t word;
    return is_priority_inheriting(&wait->futex) &&
                   read_at(wait, wait->futex.address, &word, sizeof word)
               ? word & FUTEX_TID_MASK
               : 0;
}

/* A condition variable's waiter takes its mutex again. Some ways of locking have no symbol. */
static bool may_lock_mutex(const struct futex *futex)
{
    return futex->caller == CALLER_MUTEX || futex->caller == CALLER_CONDITION ||
           futex->caller == CALLER_LIBC;
}

static uint32_t glibc_mutex_owner(const struct wait *wait)
{
    const struct futex *futex = &wait->futex;
    struct glibc_mutex mutex;
    if (!may_lock_mutex(futex) ||
        (futex->value != GLIBC_CONTENDED && !(futex->value & FUTEX_WAITERS)) ||
        futex->address % 8 || !read_at(wait, futex->address, &mutex, sizeof mutex) || !mutex.users)
        return 0;
    uint32_t flags = mutex.kind & ~(uint32_t)(GLIBC_TYPE | GLIBC_SHARED | GLIBC_ELISION);
    if (futex->value & FUTEX_WAITERS)
        return flags == GLIBC_ROBUST && (mutex.lock & FUTEX_TID_MASK) == mutex.owner ? mutex.owner
                                                                                     : 0;
    bool is_recursive = (mutex.kind & GLIBC_TYPE) == GLIBC_RECURSIVE;
    return !flags && (mutex.lock == 1 || mutex.lock == GLIBC_CONTENDED) &&
                   is_recursive == (mutex.count > 0) && !mutex.list[0] && !mutex.list[1] &&
                   futex->is_private == !(mutex.kind & GLIBC_SHARED)
               ? mutex.owner
               : 0;
}

/* Only a writer is recorded. Which field the thread sleeps on shows in the value it expects. */
static uint32_t glibc_rwlock_owner(const struct wait *wait)
{
    const struct futex *futex = &wait->futex;
    size_t offset;
    if (futex->caller == CALLER_RWLOCK_WRITE && futex->value == GLIBC_FUTEX_TAKEN)
        offset = offsetof(struct glibc_rwlock, writers_futex);
    else if (futex->caller == CALLER_RWLOCK_READ && futex->value == GLIBC_FUTEX_TAKEN)
        offset = offsetof(struct glibc_rwlock, phase_futex);
    else
        return 0;
    struct glibc_rwlock lock;
    return (futex->address - offset) % 8 == 0 &&
                   read_at(wait, futex->address - offset, &lock, sizeof lock) &&
                   (lock.readers & GLIBC_WRITE_LOCKED) == GLIBC_WRITE_LOCKED &&
                   lock.phase_futex & 1 && lock.phase_futex <= GLIBC_FUTEX_TAKEN &&
                   !lock.padding[0] && !lock.padding[1]
               ? lock.writer
               : 0;
}

/* A normal mutex records no owner. */
static uint32_t musl_mutex_owner(const struct wait *wait)
{
    const struct futex *futex = &wait->futex;
    uint64_t start = futex->address - offsetof(struct musl_mutex, lock);
    struct musl_mutex mutex;
    return futex->caller == CALLER_MUTEX && futex->value & FUTEX_WAITERS && start % 8 == 0 &&
                   read_at(wait, start, &mutex, sizeof mutex) && mutex.type & MUSL_HAS_OWNER &&
                   !(mutex.type & ~(uint32_t)(MUSL_HAS_OWNER | MUSL_SHARED)) && mutex.waiters
               ? mutex.lock & FUTEX_TID_MASK
               : 0;
}

/* A struct pthread begins with a pointer to itself. */
static uint32_t musl_joined(const struct wait *wait)
{
    const struct futex *futex = &wait->futex;
    uint64_t start = futex->address - MUSL_DETACH_STATE, self;
    uint32_t tid;
    return futex->caller == CALLER_LIBC && futex->value == MUSL_JOINABLE &&
                   read_at(wait, start, &self, sizeof self) && self == start &&
                   read_at(wait, futex->address - 2 * sizeof tid, &tid, sizeof tid)
               ? tid
               : 0;
}

/* glibc waits on the id in the thread's struct pthread. The head of that thread's robust list comes
 * just after it, and the kernel knows where that is. */
static pid_t glibc_joined(struct survey *survey, const struct wait *wait)
{
    const struct futex *futex = &wait->futex;
    if (futex->caller != CALLER_LIBC || futex->is_private || futex->is_shared)
        return 0;
    pid_t tid = thread_in_process(survey, wait->pid, futex->value);
    void *head;
    size_t size;
    return tid && syscall(SYS_get_robust_list, tid, &head, &size) == 0 &&
                   (uintptr_t)head - futex->address <= 2 * sizeof(uint64_t)
               ? tid
               : 0;
}

/* The owner of a shared lock may be in any process that has mapped it. */
static struct blocker locate(struct survey *survey, const struct wait *wait, uint32_t id)
{
    const struct futex *futex = &wait->futex;
    struct blocker owner = {wait->pid, thread_in_process(survey, wait->pid, id),
                            .evidence = EVIDENCE_OWNER};
    if (owner.tid)
        return owner;
    if (!futex->is_shared)
        return (struct blocker){0};
    owner.tid = thread_in_namespace(survey, wait->pid, id);
    const struct task *task = tasks_find(survey->tasks, owner.tid);
    owner.pid = task                                          ? task->process->pid
                : owner.tid && wait->urgency == URGENCY_FIRED ? procfs_process_of(owner.tid)
                                                              : 0;
    return owner.pid > 0 &&
                   survey_shared_address(survey, owner.pid, owner.tid, futex->file, futex->offset)
               ? owner
               : (struct blocker){0};
}

bool futex_may_have_owner(const struct wait *wait)
{
    const struct futex *futex = &wait->futex;
    if (futex->is_runtimes)
        return true;
    if (futex->caller == CALLER_CONDITION)
        return futex->value == GLIBC_CONTENDED || futex->value & FUTEX_WAITERS ||
               is_priority_inheriting(futex);
    return is_priority_inheriting(futex) || may_lock_mutex(futex) ||
           futex->caller == CALLER_RWLOCK_READ || futex->caller == CALLER_RWLOCK_WRITE;
}

struct blocker futex_owner(struct survey *survey, const struct wait *wait)
{
    static uint32_t (*const readers[])(const struct wait *wait) = {
        priority_inheriting_owner, glibc_mutex_owner, glibc_rwlock_owner, musl_mutex_owner};
    if (wait->futex.is_runtimes) {
        uint32_t holder;
        runtime_lock(tasks_find(survey->tasks, wait->tid), wait->futex.address, &holder);
        struct blocker owner = locate(survey, wait, holder);
        return owner.tid == wait->tid ? (struct blocker){0} : owner;
    }
    for (size_t i = 0; i < COUNT_OF(readers); i++) {
        uint32_t id = readers[i](wait);
        if (id)
            return locate(survey, wait, id);
    }
    pid_t joined =
        glibc_joined(survey, wait) ?: thread_in_process(survey, wait->pid, musl_joined(wait));
    return joined ? (struct blocker){wait->pid, joined, .evidence = EVIDENCE_CHILD}
                  : (struct blocker){0};
}
