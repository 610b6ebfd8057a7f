/* Builds a chunk: the events of one stream over a span of time, with each stack stored once. This
 * is the recorder's hot path, so it looks up no names. chunk_seal() does that, on another
 * thread. */
#pragma once

#include "base/buffer.h"
#include "base/intern.h"
#include "code/unwind/unwind.h"
#include "store/format.h"

struct chunk_module {
    struct module *module; /* Retained. */
    struct map frames;     /* By address; one more than the frame's index. */
    bool has_places;       /* Its frames' addresses are indexes into the builder's places. */
};

struct chunk_place {
    uint32_t file; /* In the strings. */
    uint32_t line;
    uint8_t kind;
    bool is_inlined;
};

struct chunk_frame {
    uint64_t address;
    uint32_t module;
};

struct chunk_node {
    uint32_t parent, frame;
};

/* A frame of a stack, and the node that ends with it. */
struct chunk_step {
    const struct module *module;
    uint64_t address;
    uint32_t parent, node;
};

/* The ends of a branch: one more than each one's frame, or 0 for an address in no mapping. */
struct chunk_jump {
    uint32_t from, to;
};

struct chunk_builder {
    enum rv_stream stream;
    struct range span; /* The end is the latest event's time, until the owner closes it. */
    size_t event_count;

    struct buffer sections[RV_SECTION_END]; /* Those that are tables stay empty until sealing. */
    struct intern strings;
    struct intern arg_texts; /* Not in `strings`, since a reader never frees those. */
    size_t arg_text_bytes;
    VEC(struct chunk_module) modules;
    VEC(struct chunk_frame) frames;
    VEC(struct chunk_node) nodes;
    VEC(struct chunk_jump) jumps;
    VEC(struct chunk_place) places;

    struct map module_ids, node_ids, jump_ids;
    VEC(struct chunk_step) last_steps; /* By depth from the root, where stacks seldom differ. */
    uint32_t newest_stack;
};

struct chunk_builder *chunk_builder_new(enum rv_stream stream, uint64_t start_ns);
void chunk_builder_free(struct chunk_builder *builder);

/* An event that is earlier than the one before it takes that one's time. Returns its stack's id. */
uint32_t chunk_builder_add(struct chunk_builder *builder, const struct event *event);

/* Gives back a stack that was added. Its frames are kept in `frames`. */
struct raw_stack chunk_builder_stack(const struct chunk_builder *builder, uint32_t stack,
                                     struct frame_list *frames);

/* The module's index in `modules`, where it is added if it is new. */
uint32_t chunk_builder_module(struct chunk_builder *builder, struct module *module);

/* Lets `change` alter each frame of each event's stack. */
void chunk_builder_restack(struct chunk_builder *builder,
                           void (*change)(void *context, struct frame *frame, uint64_t time_ns),
                           void *context);

size_t chunk_builder_memory(const struct chunk_builder *builder);
