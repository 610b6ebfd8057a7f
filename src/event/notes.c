#include "event/notes.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>

#include "base/vec.h"

#define MOST_QUEUED 64

struct note_queue {
    atomic_uint references;
    pthread_mutex_t lock;
    VEC(char *) texts;
};

void note_send(struct note_sink notes, const char *format, ...)
{
    char text[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    notes.accept(notes.context, text);
}

struct note_queue *note_queue_new(void)
{
    struct note_queue *queue = must_calloc(1, sizeof *queue);
    pthread_mutex_init(&queue->lock, NULL);
    return note_queue_retain(queue);
}

struct note_queue *note_queue_retain(struct note_queue *queue)
{
    queue->references++;
    return queue;
}

void note_queue_release(struct note_queue *queue)
{
    if (!queue || --queue->references)
        return;
    vec_free_objects(&queue->texts);
    pthread_mutex_destroy(&queue->lock);
    free(queue);
}

void note_queue_add(struct note_queue *queue, const char *text)
{
    pthread_mutex_lock(&queue->lock);
    if (queue->texts.count < MOST_QUEUED)
        vec_push(&queue->texts, must_strdup(text));
    pthread_mutex_unlock(&queue->lock);
}

void note_queue_drain(struct note_queue *queue, struct note_sink notes)
{
    pthread_mutex_lock(&queue->lock);
    typeof(queue->texts) texts = queue->texts;
    queue->texts = (typeof(texts)){0};
    pthread_mutex_unlock(&queue->lock);
    vec_each (text, &texts)
        notes.accept(notes.context, *text);
    vec_free_objects(&texts);
}
