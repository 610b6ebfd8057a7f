#include "gpu/output.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "gpu/settings.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct gpu_output *outputs;

void gpu_outputs_lock(void)
{
    pthread_mutex_lock(&lock);
}

void gpu_outputs_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

static void stop(struct gpu_output *output)
{
    if (output->fd >= 0 && !output->is_stdout)
        close(output->fd);
    output->fd = -1;
}

static bool write_all(const struct gpu_output *output, const char *bytes, size_t size)
{
    /* Through stdio, to stay in order with what the program prints. */
    if (output->is_stdout)
        return fwrite(bytes, 1, size, stdout) == size && fflush(stdout) == 0;
    for (size_t done = 0; done < size;) {
        ssize_t count = output->can_rewind
                            ? pwrite(output->fd, bytes + done, size - done, output->size + done)
                            : write(output->fd, bytes + done, size - done);
        if (count < 0 && errno != EINTR)
            return false;
        done += count > 0 ? count : 0;
    }
    return true;
}

/* The program's own threads write too, and a reader that has left must not end it. */
static bool write_without_signal(const struct gpu_output *output, const char *bytes, size_t size)
{
    if (output->can_rewind)
        return write_all(output, bytes, size);
    sigset_t pipe, before;
    sigemptyset(&pipe);
    sigaddset(&pipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &pipe, &before);
    bool is_written = write_all(output, bytes, size);
    int cause = errno;
    if (!is_written && cause == EPIPE && !sigismember(&before, SIGPIPE))
        sigtimedwait(&pipe, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = cause;
    return is_written;
}

void gpu_output_write(struct gpu_output *output)
{
    struct gpu_text *pending = &output->pending;
    size_t size = pending->size;
    if (output->fd >= 0 && (size || pending->is_cut)) {
        if (output->can_rewind)
            gpu_text_add_string(pending, output->ending);
        errno = ENOMEM;
        if (pending->is_cut || !write_without_signal(output, pending->bytes, pending->size)) {
            if (errno != EPIPE)
                fprintf(stderr, "rearview: the GPU trace ends here, as it cannot be written: %m\n");
            stop(output);
        }
        output->size += size;
    }
    gpu_text_clear(pending);
}

static void end(struct gpu_output *output)
{
    if (!output->can_rewind)
        gpu_text_add_string(&output->pending, output->ending);
    gpu_output_write(output);
    stop(output);
    gpu_text_free(&output->pending);
}

__attribute__((destructor)) static void end_all(void)
{
    gpu_outputs_lock();
    for (struct gpu_output *output = outputs; output; output = output->next)
        end(output);
    gpu_outputs_unlock();
}

/* The files stay the parent's. Its worker may have held the lock. */
static void forget_in_child(void)
{
    pthread_mutex_init(&lock, NULL);
    for (struct gpu_output *output = outputs; output; output = output->next) {
        stop(output);
        output->is_shared = false;
        output->pending = (struct gpu_text){0};
    }
}

static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_in_child);
}

static void expand(struct gpu_text *path, const char *pattern, uint32_t context_id)
{
    for (const char *at = pattern; *at; at++) {
        if (at[0] == '%' && (at[1] == 'p' || at[1] == 'i'))
            gpu_text_add_number(path, *++at == 'p' ? (uint32_t)getpid() : context_id, 0);
        else
            gpu_text_add(path, at, 1);
    }
}

/* Fails with EWOULDBLOCK if another process is tracing to it. */
static bool claim(struct gpu_output *output, const struct gpu_text *path)
{
    errno = ENOMEM;
    if (path->is_cut || !path->bytes ||
        (output->fd = open(path->bytes, O_WRONLY | O_CREAT | O_CLOEXEC, 0666)) < 0)
        return false;
    struct stat status;
    output->can_rewind = fstat(output->fd, &status) == 0 && S_ISREG(status.st_mode);
    if (!output->can_rewind ||
        ((flock(output->fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) &&
         ftruncate(output->fd, 0) == 0))
        return true;
    int cause = errno;
    stop(output);
    errno = cause;
    return false;
}

static void open_file(struct gpu_output *output, const char *pattern, uint32_t context_id)
{
    struct gpu_text path = {0};
    expand(&path, pattern, context_id);
    if (!claim(output, &path) && errno == EWOULDBLOCK) {
        gpu_text_printf(&path, ".%d", getpid());
        claim(output, &path);
    }
    if (output->fd < 0)
        fprintf(stderr, "rearview: cannot write %s: %m; set REARVIEW_GPU_TRACEFILE to another\n",
                path.bytes ? path.bytes : pattern);
    gpu_text_free(&path);
}

static struct gpu_output *add_output(uint32_t context_id, const char *opening, const char *ending)
{
    struct gpu_output *output = malloc(sizeof(*output));
    if (!output)
        return NULL;
    const char *pattern = gpu_settings()->path;
    *output = (struct gpu_output){.next = outputs,
                                  .fd = pattern ? -1 : STDOUT_FILENO,
                                  .is_stdout = !pattern,
                                  .is_shared = !pattern || !strstr(pattern, "%i"),
                                  .ending = ending};
    if (pattern)
        open_file(output, pattern, context_id);
    gpu_text_add_string(&output->pending, opening);
    gpu_output_write(output);
    return outputs = output;
}

struct gpu_output *gpu_output_open(uint32_t context_id, const char *opening, const char *ending)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    gpu_outputs_lock();
    struct gpu_output *output = outputs;
    if (!output || !output->is_shared)
        output = add_output(context_id, opening, ending);
    if (output && output->fd < 0)
        output = NULL;
    gpu_outputs_unlock();
    return output;
}

void gpu_output_close(struct gpu_output *output)
{
    gpu_outputs_lock();
    /* A shared one stays open for contexts to come. */
    if (!output->is_shared) {
        struct gpu_output **link = &outputs;
        while (*link != output)
            link = &(*link)->next;
        *link = output->next;
        end(output);
        free(output);
    }
    gpu_outputs_unlock();
}
