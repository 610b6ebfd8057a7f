/* A note tells the user what a recording lacks, and how to get it. It is printed once, and kept in
 * the file. */
#pragma once

struct note_sink {
    void (*accept)(void *context, const char *text);
    void *context;
};

void note_send(struct note_sink notes, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Holds notes from any thread until the recording thread takes them. It is counted by reference. */
struct note_queue;

struct note_queue *note_queue_new(void);
struct note_queue *note_queue_retain(struct note_queue *queue);
void note_queue_release(struct note_queue *queue); /* Accepts NULL. */

void note_queue_add(struct note_queue *queue, const char *text);
void note_queue_drain(struct note_queue *queue, struct note_sink notes);
