/* Makes recordings from scripted events, and reads them back. */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"
#include "base/units.h"
#include "input/input.h"
#include "store/store.h"

#define TEST_PID 100

/* Scripts count milliseconds from here. */
#define AT(ms) (1000 * SECOND + (uint64_t)(ms)*MILLISECOND)

/* Its program has the functions a to z. A stack is their letters, root first; '?' is a function
 * with no name, '!' has a hostile one, and a leading '~' says that the stack is cut. */
struct script {
    struct store *store;
    struct module *program;
    uint64_t last_ns, now_ns;
};

struct script script_new(uint64_t last_ns, uint64_t memory_bytes);
void script_free(struct script *script);

/* `stack` may be NULL. Each advances the store to the event's time first. */
void script_add(struct script *script, struct event event, const char *stack);
void script_thread(struct script *script, uint64_t ms, pid_t tid, const char *name);
void script_state(struct script *script, uint64_t ms, pid_t tid, enum thread_state state,
                  const char *stack);
void script_sample(struct script *script, uint64_t ms, pid_t tid, const char *stack);
void script_advance(struct script *script, uint64_t now_ns);

/* A running thread takes samples of four events, with arguments and branches, then blocks and is
 * woken. */
#define SCRIPT_DETAILS_MS 20
void script_details(struct script *script, uint64_t ms, pid_t tid);

/* The bytes of an .rv file with the window as it stands at `ms`. */
struct buffer script_save(struct script *script, uint64_t ms);

/* Closes the descriptor. */
struct buffer file_contents(int fd);
struct input *input_of(const struct buffer *file);

struct sink event_list_sink(struct event_list *list);

/* The stack as a script writes it. The caller frees it. */
char *stack_letters(const struct catalog *catalog, uint32_t stack);

/* A line for each interval, sample and loss. The caller frees it. */
char *timeline_text(struct input *input, struct range range);

/* A copy of an .rv file with valid framing, checksums and compression around edited contents. */
struct rewrite {
    /* Either may be NULL. Chunks go to `section`, and other records to `record`. */
    void (*record)(void *context, uint32_t type, struct buffer *payload);
    void (*section)(void *context, uint64_t tag, struct buffer *bytes);
    void *context;
    bool add_unknown; /* Puts a record and a section from a later version before each known one. */
};

struct buffer file_rewritten(const struct buffer *file, struct rewrite rewrite);
