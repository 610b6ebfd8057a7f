/* CPython's frames and their layout, as the recorder exchanges them with its eBPF and with the
 * timer's library. Each includes this after defining the types of <stdint.h>. */
#pragma once

/* Where one build of CPython keeps things. All but the first four are offsets and sizes. */
struct python_layout {
    uint64_t interpreters; /* The address of the pointer to the newest interpreter. */
    uint64_t loop;         /* The address of _PyEval_EvalFrameDefault. */
    uint16_t minor;        /* Of the version. */
    uint16_t has_cframe;   /* `thread_frame` leads to a _PyCFrame, and that to the frame. */
    uint16_t interpreter_next, interpreter_threads;
    uint16_t thread_next, thread_pthread, thread_frame, cframe_frame;
    uint16_t frame_size, frame_previous, frame_code, frame_position, frame_owner;
    uint16_t code_size; /* From 3.11, the bytecode begins there. */
    uint16_t code_name, code_file, code_lines, code_first_line;
    uint16_t text_hash;
    uint16_t padding; /* Named, so that layouts can be compared as bytes. */
};

/* For about this many bytes, the loop's variables are still left from some other call. */
#define PYTHON_PROLOGUE_SIZE 384

enum {
    /* C code called it (3.11). */
    PYTHON_FRAME_IS_ENTRY = 1,

    /* It is no function, but marks where C code called the frame before it (from 3.12). It lies in
     * the C frame of the interpreter's loop. */
    PYTHON_FRAME_IS_SHIM = 2,

    /* It is an entry, and a generator's or a coroutine's (3.11). */
    PYTHON_FRAME_IS_RESUMED = 4,
};

struct python_frame {
    uint64_t address, code;
    uint64_t identity; /* Tells the code from any that has its address later. 0 if unreadable. */
    int32_t offset;    /* Into the bytecode, in bytes. Negative if it has not started. */
    uint32_t flags;
};

#define PYTHON_SAMPLED_FRAMES 512

/* What is sent with a stack. It ends with the last of the frames, which are leaf first. */
struct python_frames {
    uint32_t count;
    uint32_t is_whole;
    struct python_frame frames[PYTHON_SAMPLED_FRAMES];
};

/* From 3.11 a frame's callers lie just below it, so one read of up to this much takes many. */
#define PYTHON_WINDOW_SIZE 2048

#define PYTHON_OBJECT_WORDS 32

/* The start of a frame or of a code object. */
struct python_object {
    uint64_t words[PYTHON_OBJECT_WORDS];
};
