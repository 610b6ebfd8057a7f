/* A runtime is code inside the target, such as a JIT, an interpreter or Go's scheduler, whose
 * frames an ELF file's symbols and CFI do not describe. Each kind fills in a struct runtime_type
 * and has a row in table.c. docs/internals/adding-a-runtime.md shows how. */
#pragma once

#include "code/process/identity.h"
#include "code/stack.h"
#include "event/clock.h"
#include "event/notes.h"

/* One kind of runtime in one process. A kind that keeps state begins its own struct with this. */
struct runtime {
    const struct runtime_type *type;

    /* A frame in this module is the runtime's to name. The module owns the runtime, so retaining it
     * keeps the runtime alive, and names are still at hand after the process has gone. */
    struct module *module;

    atomic_bool has_ended; /* The process has exited, or called exec. */

    int memory_fd;         /* For memory.h. It is -1 if the memory cannot be read. */
    struct places *places; /* For places.h. */
    struct note_queue *notes;
    atomic_bool has_noted;
};

/* The live process that a runtime is in. It lasts only for the call that it is passed to. */
struct runtime_process {
    pid_t pid;
    const struct process_identity *identity;
    clockid_t clock; /* The recording's. All times here are on it. */
};

#define MOST_RUNTIMES 8

/* A stack that is being walked. */
struct unwound_stack {
    const struct stack_capture *capture;
    const struct address_space *space;
    struct frame_list *frames; /* Leaf first. */
    size_t unwound_count;      /* So many of the last frames came from the copy of the stack. */
    bool complete;             /* The last frame is the thread's root. */

    /* The runtime's own, from its first step() to amend_stack(), which frees it. NULL at first. */
    void *state;
};

/* A range of addresses in a runtime's module. */
struct runtime_function {
    uint64_t start, size;
    char *name; /* The caller frees it. NULL if no name is known for certain. */
};

enum runtime_pace {
    RUNTIME_QUIET,    /* Nothing new is likely. */
    RUNTIME_ACTIVE,   /* Refresh it again soon. */
    RUNTIME_FINISHED, /* It has ended, and there is no more to read. */
};

/* A frame as the runtime's own tables describe it. */
struct described_frame {
    int32_t cfa_offset; /* From the stack pointer, or the frame pointer. */
    bool is_from_fp;
    int32_t return_at, fp_at; /* Where each is saved, from the CFA; 0 if it is in its register. */
    bool is_root;
    bool is_dead_end; /* The registers and the stack do not lead to its caller. */
    bool interrupts;  /* Its caller's pc is where that stood, and not a return address. */
};

/* Any function may be NULL. */
struct runtime_type {
    size_t size;             /* Of the struct that begins with a struct runtime. */
    const char *module_path; /* The module that reports show for its named frames. */
    const char *language;    /* For notes: "Java". */

    /* It uses memory.h. If that is not permitted, a note says so, and it starts anyway. */
    bool reads_memory;

    /* The files that it recognises are an interpreter or a virtual machine. Reports leave out the
     * native frames there that only lead from one of its places to the next. */
    bool files_are_plumbing;

    /* It needs no live process, and so also serves perf.data files. `process` is then NULL. */
    bool works_offline;

    /* Whether this ELF file is the runtime's. It is asked once for each file, on any thread. */
    bool (*recognises_file)(Elf *elf);

    /* --- For a file that it has recognised, on any thread. --- */

    /* Reads what module_runtime_file() gives, on first use, and frees it. */
    void *(*open_file)(struct module *module);
    void (*close_file)(void *state);

    /* Adds to the symbols that ELF's own tables have given. */
    void (*add_symbols)(struct module *module, struct symbols *symbols);

    /* Takes the place of the CFI at an address, unless it returns false. */
    bool (*describe_frame)(struct module *module, const struct arch *arch, uint64_t address,
                           struct described_frame *frame);

    /* --- On the recording thread, which must not be kept waiting. --- */

    /* Whether this executable mapping shows that the process has the runtime. */
    bool (*recognises_mapping)(const struct mapped_file *file, const struct module *module);

    /* The process is recognised, or was forked at `forked_ns` from one whose runtime is `parent`.
     * Otherwise `parent` is NULL. The rest of the struct is zeros. */
    void (*start)(struct runtime *runtime, const struct runtime_process *process,
                  struct runtime *parent, uint64_t forked_ns);

    /* Tells of each executable mapping, from the one that was recognised on, and perhaps more than
     * once. True if the code there is the runtime's to name, by its address in the process. */
    bool (*map)(struct runtime *runtime, const struct runtime_process *process,
                const struct mapped_file *file, const struct module *module);

    /* A thread is blocked on the futex at `address`. If that is part of one of the runtime's own
     * locks, this gives the lock's name, such as "the GIL", and otherwise NULL. It sets `*holder`
     * only if it is sure: to a thread's id, in the process's own PID namespace. It is asked again
     * every few milliseconds while a wait matters, so it should take one or two reads. */
    const char *(*find_lock)(struct runtime *runtime, pid_t tid, uint64_t address,
                             uint32_t *holder);

    /* --- On any thread, and on several at once. --- */

    /* Sees each frame, with its registers, before the native unwinder steps from it. It can take
     * the step itself, for code that has no CFI. */
    enum step_outcome (*step)(struct runtime *runtime, struct unwound_stack *stack,
                              struct unwind_step *step);

    /* Adds, replaces or removes frames. It may see the same sample twice. */
    void (*amend_stack)(struct runtime *runtime, struct unwound_stack *stack);

    /* Reads what the process has published since the last time, and may wait for files. It is
     * called in the background, and before each batch of frames is named. */
    enum runtime_pace (*refresh)(struct runtime *runtime);

    /* The function that was at an address in its module at that time. It is not asked about the
     * addresses of places (places.h). */
    struct runtime_function (*name)(struct runtime *runtime, uint64_t address, uint64_t time_ns);

    /* Whether name() has one answer for the address throughout `span`. If this is NULL, it has. */
    bool (*is_steady)(struct runtime *runtime, uint64_t address, struct range span);

    /* Frees what the struct holds, but not the struct. */
    void (*close)(struct runtime *runtime);
};

/* It ends with NULL. */
extern const struct runtime_type *const runtime_types[];

static inline enum runtime_pace runtime_refresh(struct runtime *runtime)
{
    return runtime->type->refresh ? runtime->type->refresh(runtime) : RUNTIME_FINISHED;
}

struct runtime_function runtime_name(struct runtime *runtime, uint64_t address, uint64_t time_ns);

/* Tells the user what the recording lacks. Any thread may call it. Only a runtime's first note is
 * given, and only once for all processes, so it should not hold a pid. */
void runtime_note(struct runtime *runtime, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Releasing its module is what frees it. `notes` may be NULL. */
struct runtime *runtime_new(const struct runtime_type *type, struct note_queue *notes);
void runtime_free(struct runtime *runtime);
