#include "source/waits/objects/futexes.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <linux/futex.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>

#include "base/file.h"
#include "base/units.h"
#include "code/runtimes/runtime.h"
#include "source/waits/held.h"

/* How deep below its public function the C library makes the call. */
#define LIBC_DEPTH 6

/* The sizes are the same in glibc and musl. */
static const struct {
    const char *pattern;
    enum futex_caller caller;
    size_t size;
} callers[] = {
    {"pthread_mutex_*lock*", CALLER_MUTEX, sizeof(pthread_mutex_t)},
    {"pthread_rwlock_*rdlock*", CALLER_RWLOCK_READ, sizeof(pthread_rwlock_t)},
    {"pthread_rwlock_*wrlock*", CALLER_RWLOCK_WRITE, sizeof(pthread_rwlock_t)},
    {"pthread_cond_*wait*", CALLER_CONDITION, sizeof(pthread_cond_t)},
    {"sem_*wait*", CALLER_SEMAPHORE, sizeof(sem_t)},
    {"new_sem_wait*", CALLER_SEMAPHORE, sizeof(sem_t)},
    {"pthread_barrier_wait", CALLER_BARRIER, sizeof(pthread_barrier_t)},
};

const char *plain_function_name(const struct frame *frame)
{
    if (!frame->module || frame->module->fd < 0 || frame->module->runtime)
        return "";
    const char *name = symbols_find(module_symbols(frame->module), frame->address).name;
    if (strncmp(name, "__GI_", strlen("__GI_")) == 0)
        name += strlen("__GI_");
    return name + strspn(name, "_");
}

bool module_is_libc(const struct module *module)
{
    static const char *const files[] = {"libc.so*", "libc-2.*", "libpthread[.-]*", "ld-musl-*"};
    for (size_t i = 0; i < COUNT_OF(files); i++)
        if (fnmatch(files[i], path_base(module->path), 0) == 0)
            return true;
    return false;
}

/* A static program has the C library among its own code, and only names tell the two apart. */
static bool is_libc_plumbing(const char *name)
{
    static const char *const patterns[] = {"futex_abstimed_wait*", "futex_lock_pi*",
                                           "lll_*lock_wait", "timedwait*", "pthread_*join*"};
    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        if (fnmatch(patterns[i], name, 0) == 0)
            return true;
    return false;
}

/* Also gives the size of the caller's type of lock, or 0. */
static enum futex_caller caller_of(const struct raw_stack *stack, size_t *size)
{
    *size = 0;
    if (!stack || !stack->depth || !stack->frames[0].module)
        return CALLER_UNKNOWN;
    const struct frame *frames = stack->frames;
    if (strcmp(plain_function_name(frames), "syscall") == 0)
        return CALLER_SYSCALL;
    bool is_libc = module_is_libc(frames[0].module);
    for (size_t i = 0; i < MIN(stack->depth, LIBC_DEPTH) && frames[i].module == frames[0].module;
         i++) {
        const char *name = plain_function_name(&frames[i]);
        is_libc |= is_libc_plumbing(name);
        for (size_t j = 0; j < COUNT_OF(callers); j++) {
            if (fnmatch(callers[j].pattern, name, 0) == 0) {
                *size = callers[j].size;
                return callers[j].caller;
            }
        }
    }
    return is_libc ? CALLER_LIBC : CALLER_UNKNOWN;
}

const struct raw_stack *futex_callers_retain(const struct raw_stack *stack)
{
    uint32_t first = 0;
    while (first < stack->depth && stack->frames[first].module &&
           stack->frames[first].module->is_kernel)
        first++;
    return stack_retain(
        &(struct raw_stack){stack->frames + first, .depth = MIN(stack->depth - first, LIBC_DEPTH)});
}

/* The same for every wait on one lock, though some locks have several words. */
static uint64_t lock_address(const struct futex *futex)
{
    bool is_rwlock = futex->caller == CALLER_RWLOCK_READ || futex->caller == CALLER_RWLOCK_WRITE;
    uint64_t aligned = futex->address & ~UINT64_C(7);
    /* glibc's two are its third and fourth words, and hold no more than 3. */
    if (is_rwlock && futex->value <= 3)
        return aligned - 8;
    return futex->caller == CALLER_CONDITION || futex->caller == CALLER_MUTEX ? aligned
                                                                              : futex->address;
}

/* Shared memory that has no file of its own is told apart by its inode. */
static bool name_shared(struct survey *survey, struct wait *wait)
{
    struct futex *futex = &wait->futex;
    /* Many futexes that are not private have no file, such as that of a join. */
    const struct file_mapping *mapping =
        survey_mapping(survey, wait->pid, wait->tid, futex->address, minus(wait->start_ns, SECOND));
    if (!mapping || !mapping->is_shared)
        return false;
    futex->is_shared = true;
    futex->file = mapping->file;
    futex->offset = futex->address - mapping->start + mapping->offset;
    uint64_t lock = futex->offset - (futex->address - lock_address(futex));
    if (path_has_suffix(mapping->path, " (deleted)") || mapping->path[0] != '/')
        snprintf(wait->name, sizeof wait->name, SHARED_MEMORY_NAME " %" PRIu64 "+0x%" PRIx64,
                 mapping->file.inode, lock);
    else
        snprintf(wait->name, sizeof wait->name, "%.480s+0x%" PRIx64, mapping->path, lock);
    return true;
}

/* The others block only in passing, and their arguments mean other things. */
static bool is_waiting_command(unsigned command)
{
    return command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET || command == FUTEX_LOCK_PI ||
           command == FUTEX_LOCK_PI2 || command == FUTEX_WAIT_REQUEUE_PI;
}

const char *runtime_lock(const struct task *task, uint64_t address, uint32_t *holder)
{
    *holder = 0;
    vec_each (item, &task->process->code.runtimes) {
        struct runtime *runtime = *item;
        const char *name = runtime->type->find_lock
                               ? runtime->type->find_lock(runtime, task->tid, address, holder)
                               : NULL;
        if (name)
            return name;
    }
    return NULL;
}

void futex_describe(struct survey *survey, const struct task *task, const struct raw_stack *stack,
                    struct wait *wait)
{
    const uint64_t *args = wait->call.args;
    size_t size;
    wait->futex = (struct futex){0};
    if (!is_waiting_command((unsigned)args[1] & (unsigned)FUTEX_CMD_MASK))
        return;
    wait->waited_on = WAITED_ON_FUTEX;
    wait->futex = (struct futex){.address = args[0],
                                 .command = (unsigned)args[1] & (unsigned)FUTEX_CMD_MASK,
                                 .value = (uint32_t)args[2],
                                 .is_private = args[1] & FUTEX_PRIVATE_FLAG,
                                 .caller = caller_of(stack, &size)};
    uint64_t address = lock_address(&wait->futex);
    const char *lock = runtime_lock(task, args[0], &(uint32_t){0});
    wait->futex.is_runtimes = lock;
    if (lock)
        snprintf(wait->name, sizeof wait->name, "%s", lock);
    else if (!variables_name(&survey->variables, &task->process->code.space, address, size,
                             wait->name, sizeof wait->name) &&
             (wait->futex.is_private || !name_shared(survey, wait)))
        snprintf(wait->name, sizeof wait->name, "0x%" PRIx64, address);
}
