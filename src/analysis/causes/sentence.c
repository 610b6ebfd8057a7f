#include "analysis/causes/sentence.h"

#include <stdio.h>

#include "analysis/causes/runtime_frames.h"
#include "base/file.h"
#include "base/import_path.h"
#include "base/table.h"
#include "base/units.h"
#include "event/plumbing.h"

/* A longer chain is told by its first and last threads. */
#define LINKS_TOLD 3

struct words {
    FILE *out;
    char *text;
    size_t size;
    struct catalog *catalog;
};

static FILE *begin(struct words *words)
{
    words->out = open_memstream(&words->text, &words->size);
    if (!words->out)
        abort();
    return words->out;
}

static const char *end(struct words *words)
{
    fclose(words->out);
    const char *text = words->size ? catalog_text(words->catalog, words->text) : NULL;
    free(words->text);
    return text;
}

static void put_party(FILE *out, struct party party)
{
    fputs(*party.name ? party.name : party.tid ? "a thread" : "a process", out);
    if (party.tid || party.pid)
        fprintf(out, " (%d)", party.tid ?: party.pid);
}

static void put_place(FILE *out, const struct catalog *catalog, const char *before, uint32_t stack)
{
    uint32_t own = stack_own_part(catalog, stack) ?: stack;
    if (own <= STACK_CUT)
        return;
    const struct function *function = stack_function(catalog, own);
    /* The code of a Python file that is in no function. */
    bool is_top_level = strcmp(function->name, "<module>") == 0;
    fprintf(out, "%s%s", before,
            is_top_level ? path_base(catalog->modules.items[function->module].path)
                         : without_import_path(function->name));
}

/* For a phrase that has named the system call, which the innermost frame would only repeat. */
static void put_caller(FILE *out, const struct catalog *catalog, uint32_t stack)
{
    put_place(out, catalog, ", under ", stack_own_part(catalog, stack));
}

/* The recorder adds an address to a symbol that several variables share. */
static int length_without_address(const char *name)
{
    const char *address = strstr(name, " at 0x");
    return (int)(address ? (size_t)(address - name) : strlen(name));
}

/* " on the lock table_lock", or nothing if there is nothing to say. Returns which. */
static bool put_object(FILE *out, enum waited_on waited_on, enum futex_use use, const char *object)
{
    /* Each by itself, and before a name. */
    static const char *const things[WAITED_ON_END][2] = {
        [WAITED_ON_PIPE] = {"a pipe", "the pipe "},
        [WAITED_ON_EVENTFD] = {"an eventfd"},
        [WAITED_ON_SOCKET] = {"a socket", "the socket "},
        [WAITED_ON_NETWORK] = {"the network", ""},
        [WAITED_ON_FILE_LOCK] = {"a file lock", "the lock of "},
    };
    static const char *const futexes[FUTEX_USE_END][2] = {
        [FUTEX_UNKNOWN_USE] = {"a futex", "the futex "},
        [FUTEX_LOCK] = {"a lock", "the lock "},
        [FUTEX_WRITE_LOCK] = {"a lock", "the lock "},
        [FUTEX_CONDITION] = {"a condition variable", "the condition variable "},
        [FUTEX_SEMAPHORE] = {"a semaphore", "the semaphore "},
        [FUTEX_BARRIER] = {"a barrier", "the barrier "},
    };
    const char *const *thing = waited_on == WAITED_ON_FUTEX ? futexes[use] : things[waited_on];
    /* An address or an inode's number is no name that a person knows. */
    bool is_named = object && strncmp(object, "0x", 2) != 0 && !strstr(object, ":[") &&
                    !strstr(object, SHARED_MEMORY_NAME);
    if (is_named_by_runtime(object))
        fprintf(out, " on %s", object);
    else if (thing[1] && is_named)
        fprintf(out, " on %s%.*s", thing[1], length_without_address(object), object);
    else if (thing[0])
        fprintf(out, " on %s", thing[0]);
    return thing[0] || is_named_by_runtime(object);
}

static bool is_accepting(const struct cause *cause)
{
    return cause->syscall && strncmp(cause->syscall, "accept", 6) == 0;
}

static void put_unknown(FILE *out, const struct catalog *catalog, const struct cause *cause)
{
    if (cause->ending == ENDS_UNSEEN) {
        fputs("in a state that was not recorded", out);
    } else if (cause->ending == ENDS_TOO_BUSY) {
        fputs("switching too often to be followed", out);
    } else if (cause->ending == ENDS_RUNNABLE) {
        fputs("waiting for a CPU", out);
    } else if (cause->ending == ENDS_IDLE) {
        fputs("idle", out);
        put_place(out, catalog, " in ", cause->stack);
    } else if (cause->waited_on == WAITED_ON_POLL) {
        fputs("waiting", out);
        put_place(out, catalog, " in ", cause->stack);
        fputs(" for an event whose sender is not known", out);
    } else if (cause->waited_on == WAITED_ON_CHILD) {
        fputs("waiting", out);
        put_place(out, catalog, " in ", cause->stack);
        fputs(" for a child that is not known", out);
    } else {
        fputs("blocked", out);
        bool is_in_call =
            !put_object(out, cause->waited_on, cause->futex_use, cause->object) && cause->syscall;
        if (is_in_call)
            fprintf(out, " in %s%s%s", cause->syscall, cause->object ? " on " : "",
                    cause->object ?: "");
        put_place(out, catalog, is_in_call ? ", under " : " in ",
                  is_in_call ? stack_own_part(catalog, cause->stack) : cause->stack);
        fputs(cause->ending == ENDS_WOKEN_BY_SEVERAL
                  ? "; several threads woke it, and it is not known which it needed"
                  : ", for a reason that is not known",
              out);
    }
}

/* What follows "it was". */
static void put_doing(FILE *out, const struct catalog *catalog, const struct cause *cause)
{
    static const char *const verbs[CAUSE_KIND_END] = {
        [CAUSE_RUNNING] = "running",           [CAUSE_SLEEP] = "sleeping",
        [CAUSE_MEMORY] = "waiting for memory", [CAUSE_STOPPED] = "stopped",
        [CAUSE_GPU] = "waiting for the GPU",   [CAUSE_DISPLAY] = "waiting for the display",
    };
    if (cause->ending == ENDS_UNRECORDED) {
        fputs("not recorded", out);
    } else if (cause->ending == ENDS_AT_PROCESS) {
        fputs("recorded, but it is not known which of its threads mattered", out);
    } else if (cause->ending == ENDS_DEADLOCKED) {
        fputs("deadlocked", out);
    } else if (cause->ending == ENDS_PARKED) {
        fprintf(out, "parked%s%s", cause->object ? " on a " : "", cause->object ?: "");
        put_place(out, catalog, " in ", cause->stack);
    } else if (cause->ending == ENDS_PAUSED) {
        fprintf(out, "%s %s", cause->kind == CAUSE_RUNNING ? "running" : "stopped for",
                cause->object);
        put_place(out, catalog, ", in ", stack_own_part(catalog, cause->stack));
    } else if (cause->ending == ENDS_IN_RUN_QUEUE) {
        fputs("ready to run, in Go's run queue", out);
    } else if (cause->ending == ENDS_TIMED_OUT) {
        fputs("in a wait that timed out", out);
        put_place(out, catalog, ", in ", cause->stack);
    } else if (cause->kind == CAUSE_MEMORY && !cause->waited_on) {
        fputs("in page faults or reclaim", out);
        put_caller(out, catalog, cause->stack);
    } else if (verbs[cause->kind]) {
        const struct runtime_frame *work =
            cause->kind == CAUSE_RUNNING ? runtime_work_in(catalog, cause->stack) : NULL;
        fputs(work ? work->words : verbs[cause->kind], out);
        put_place(out, catalog, " in ", cause->stack);
        if (!cause->stack && cause->object && cause->kind != CAUSE_MEMORY)
            fprintf(out, " in %s", cause->object);
    } else if (cause->kind == CAUSE_DISK) {
        fprintf(out, "in %s", cause->syscall ?: cause->object ? "a page fault" : "file I/O");
        if (cause->object)
            fprintf(out, " on %s", cause->object);
        put_caller(out, catalog, cause->stack);
    } else if (cause->kind == CAUSE_NETWORK) {
        fprintf(out, "waiting for %s%s", is_accepting(cause) ? "a connection to " : "",
                cause->object ?: "the network");
        put_place(out, catalog, " in ", cause->stack);
    } else if (cause->kind == CAUSE_THROTTLED) {
        fprintf(out, "throttled by the CPU quota of %s", cause->object ?: "its cgroup");
    } else if (cause->kind == CAUSE_CPU_CONTENTION) {
        fputs("waiting for a CPU that ", out);
        put_party(out, cause->who.name ? cause->who : (struct party){.name = "others"});
        fputs(" had", out);
    } else {
        put_unknown(out, catalog, cause);
    }
}

static void put_chain(FILE *out, const struct causes *causes, const struct cause *cause)
{
    uint32_t chain[MAX_CHAIN];
    size_t count = causes_chain(causes, cause->link, chain);
    bool is_whole = count <= LINKS_TOLD || cause->ending == ENDS_DEADLOCKED;
    for (size_t i = 0; i < count; i++) {
        const struct link *link = &causes->links.items[chain[i]];
        if (i && i + 1 < count && !is_whole)
            continue;
        if (!i)
            fprintf(out, "waited %s", format_duration(cause->dur_ns).text);
        else if (is_whole)
            fputs(", which waited", out);
        else
            fprintf(out, ", which waited through %zu more threads", count - 2);
        bool is_join = link->evidence == EVIDENCE_CHILD;
        if ((!i || is_whole) && !is_join)
            put_object(out, link->waited_on, link->futex_use, link->object);
        fputs(link->futex_use == FUTEX_WRITE_LOCK ? " for its holders, the last being "
              : link_is_to_client(link)           ? " for its client "
                                                  : " for ",
              out);
        put_party(out, link->awaited);
    }
}

/* Causes that differ only in which thread it was: a pool's workers that take turns at a lock, or
 * the rivals for a CPU. */
struct group {
    const struct cause *largest;
    const struct link *link; /* The first of the largest's chain, or NULL. */
    uint64_t dur_ns;
    uint64_t own_ns; /* The part that has the largest's very chain. */
};

static struct group largest_group(const struct causes *causes)
{
    struct {
        TABLE_OF(struct group);
    } groups = {0};
    struct group best = {0};
    vec_each (cause, causes) {
        uint32_t chain[MAX_CHAIN];
        const struct link *link =
            causes_chain(causes, cause->link, chain) ? &causes->links.items[chain[0]] : NULL;
        uint64_t doing = cause->kind == CAUSE_CPU_CONTENTION ? 0 : (uintptr_t)cause->phrase;
        if (cause->kind == CAUSE_UNKNOWN || cause->ending == ENDS_UNRECORDED)
            continue;
        struct group *group =
            table_at(&groups, doing * 0x9e3779b97f4a7c15u + (link ? link->stack + 1u : 0));
        if (!group->largest)
            *group = (struct group){cause, .link = link};
        group->dur_ns += cause->dur_ns;
        group->own_ns += cause->link == group->largest->link ? cause->dur_ns : 0;
        best = group->dur_ns > best.dur_ns ? *group : best;
    }
    table_free(&groups);
    return best;
}

static void put_group(FILE *out, const struct causes *causes, struct group group,
                      const char *phrase)
{
    bool is_one_object = true;
    vec_each (link, &causes->links)
        if (!link->parent && link->dur_ns && link->stack == group.link->stack)
            is_one_object &= link->object == group.link->object;
    fprintf(out, "waited %s", format_duration(group.dur_ns).text);
    put_object(out, group.link->waited_on, group.link->futex_use,
               is_one_object ? group.link->object : NULL);
    fprintf(out, " for several threads in turn, which were %s.", phrase);
}

static void put_summary(FILE *out, const struct causes *causes)
{
    struct cause told = causes->items[0];
    uint64_t whole_ns = 0;
    vec_each (cause, causes)
        whole_ns += cause->dur_ns;
    struct group group = told.dur_ns < whole_ns / 2 ? largest_group(causes) : (struct group){0};
    bool is_of_several = false;
    if (group.dur_ns > told.dur_ns) {
        is_of_several = group.link && group.own_ns < group.dur_ns / 4 * 3;
        told = *group.largest;
        told.dur_ns = is_of_several ? group.dur_ns : group.own_ns;
        if (told.kind == CAUSE_CPU_CONTENTION)
            told.phrase = "waiting for a CPU that others had";
    }
    bool is_minor = told.dur_ns < whole_ns / 2;
    fputs(is_minor ? "No one cause took half of the time; the largest is that it " : "It ", out);
    if (is_of_several) {
        put_group(out, causes, group, told.phrase);
    } else if (!told.link) {
        fprintf(out, "spent %s %s.", format_duration(told.dur_ns).text, told.phrase);
    } else {
        put_chain(out, causes, &told);
        if (told.ending == ENDS_DEADLOCKED)
            fputs(": a deadlock.", out);
        else
            fprintf(out, ", which was %s.", told.phrase);
    }
}

static void put_advice(FILE *out, const struct causes *causes, const struct cause *cause,
                       const struct recording_info *info)
{
    bool is_root = info->samples_kernel;
    if (cause->ending == ENDS_UNRECORDED && cause->who.pid)
        fprintf(out, "To see what it was doing, record both: -p %d,%d",
                causes->links.items[cause->link].waiter.pid, cause->who.pid);
    else if (is_root || cause->ending == ENDS_IN_RUN_QUEUE)
        return;
    else if (cause->ending == ENDS_WITHOUT_CLUE || cause->ending == ENDS_AT_PROCESS)
        fputs(info->state_tick_ns ? "With perf events, which 'rearview doctor' shows how to allow, "
                                    "or as root, more waits show who ended them"
                                  : "To see who ended the wait, record as root",
              out);
    else if (cause->kind == CAUSE_CPU_CONTENTION && !cause->who.name)
        fputs("To see who had the CPU, record as root", out);
}

void causes_put_in_words(struct causes *causes, struct catalog *catalog,
                         const struct recording_info *info)
{
    struct words words = {.catalog = catalog};
    vec_each (cause, causes) {
        put_doing(begin(&words), catalog, cause);
        cause->phrase = end(&words);
        put_advice(begin(&words), causes, cause, info);
        cause->advice = end(&words);
    }
    if (!causes->count)
        return;
    put_summary(begin(&words), causes);
    causes->summary = end(&words);
}

const char *cause_alone(struct catalog *catalog, const struct cause *cause)
{
    struct words words = {.catalog = catalog};
    FILE *out = begin(&words);
    if (cause->ending == ENDS_UNRECORDED || cause->ending == ENDS_AT_PROCESS) {
        fputs("waiting for ", out);
        put_party(out, cause->who);
        fputs(", which was ", out);
    }
    put_doing(out, catalog, cause);
    return end(&words);
}

const char *instant_summary(struct catalog *catalog, const struct event *trigger)
{
    struct words words = {.catalog = catalog};
    FILE *out = begin(&words);
    const struct arg *out_of_memory = args_find(trigger->trigger.args, "out_of_memory");
    if (strcmp(trigger->trigger.kind, "crash") != 0) {
        fprintf(out, "%s was called", trigger->trigger.name);
        put_place(out, catalog, " from ", catalog->stacks.items[trigger->stack].parent);
    } else {
        put_party(out,
                  (struct party){catalog_process_name(catalog, trigger->pid), trigger->pid, 0});
        if (out_of_memory && out_of_memory->value)
            fputs(" was killed because memory ran out", out);
        else
            fprintf(out, " died of %s", trigger->trigger.name);
        put_place(out, catalog, " in ", catalog_user_stack(catalog, trigger->stack));
        if (args_find(trigger->trigger.args, "maybe_out_of_memory"))
            fputs("; it or another process was killed because memory ran out", out);
    }
    fputc('.', out);
    return end(&words);
}
