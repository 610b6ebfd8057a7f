/* Raw data is what a fast source stores in place of events: its own bytes, which are decoded only
 * when the file is read. Each kind is a format, with a decoder. Its bytes are in users' files, so
 * they must stay readable, and store/format.h specifies them. */
#pragma once

#include "base/cursor.h"
#include "base/units.h"
#include "event/event.h"
#include "event/notes.h"

#define RAW_MAX_SIZE (32 * MIB)
#define RAW_FORMAT_NAME_SIZE 32

/* Part of one stream, such as a thread's ring or a GPU's queue. Old blocks are dropped and any may
 * be damaged, so each should carry the clock pairs and the open slices that it needs. */
struct raw_block {
    const char *format; /* A literal. */
    uint64_t stream;
    struct range span; /* Of its events. It starts no earlier than the stream's last block did. */
    bool is_last;      /* The stream ends here, and its number may be used again. */
    const void *bytes;
    size_t size;
    uint64_t loss_count; /* The sum of its EVENT_LOSS values, for the recorder's status. */
};

/* Something that blocks refer to, such as names, a device or code. It is never dropped for its age.
 * A reader may see a newer definition of a key before an older block, so a replacement should only
 * add to what it replaces. */
struct raw_definition {
    const char *format;
    uint64_t key;
    const void *bytes;
    size_t size; /* With 0, the key is forgotten: no block that is still kept needs it. */
};

struct catalog;

/* Diverts Intel PT to an export that wants the undecoded trace in place of events. Each capture
 * lasts only for the call. */
struct pt_capture;
struct raw_tap {
    void (*take)(void *context, struct pt_capture *capture);
    void *context;
};

/* What a reader offers a decoder. */
struct raw_host {
    struct catalog *catalog;
    struct note_sink warnings; /* Repeats are dropped. */
    struct raw_tap tap;        /* Usually all zeros. */
};

/* The decoder of a format, which has a row in the table in input/raw_streams.c. It must not trust
 * any of the bytes. */
struct raw_format {
    const char *name;
    bool has_calls; /* Its events are traced calls, of which a byte can hold many. */
    bool is_dense;  /* A bit can stand for many events, so only its bytes count against a quota. */

    /* A format that has no definitions leaves out `open`, `define` and `close`. The host then
     * stands for its decoder. */
    void *(*open)(const struct raw_host *host);

    /* Comes before the blocks that need it. The bytes last only for the call. */
    void (*define)(void *decoder, uint64_t key, struct cursor bytes);

    void *(*open_stream)(void *decoder, uint64_t stream);

    /* The stream's next block. The bytes last until next() returns false. */
    void (*feed)(void *stream, struct range span, struct cursor bytes);

    /* Fills in the whole of the block's next event, in time order, and leaves event->thread zero.
     * Its arguments must last until the next call, and its other strings as long as the catalog.
     * False once the block is used up. */
    bool (*next)(void *stream, struct event *event);

    void (*close_stream)(void *stream);
    void (*close)(void *decoder);
};
