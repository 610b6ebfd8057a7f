#include "base/progress.h"

#include <pthread.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/style.h"
#include "base/text.h"
#include "base/units.h"
#include "base/worker.h"

#define TICK_NS (100 * MILLISECOND)
enum { QUIET_TICKS = 5, BAR_WIDTH = 24, FIGURE_WIDTH = 10, NARROWEST_TERMINAL = 20 };

/* There is one stderr. A thread draws on it, so work that is stuck in a library call shows too. */
static struct {
    pthread_mutex_t lock;
    struct worker *painter; /* NULL unless enabled. */
    struct progress *latest;
    unsigned ticks; /* Of all work so far: a command with many short steps is long too. */
    bool is_painting, is_drawn;
} bar = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void erase(void)
{
    if (bar.is_drawn)
        fputs("\r\033[K", stderr);
    bar.is_drawn = false;
}

static void draw(const struct progress *progress)
{
    struct winsize size = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    size_t columns = size.ws_col ?: 80;
    pid_t foreground = tcgetpgrp(STDERR_FILENO);
    if (columns < NARROWEST_TERMINAL || (foreground > 0 && foreground != getpgrp()))
        return;
    char line[1024] = "";
    FILE *out = fmemopen(line, sizeof line - 1, "w");
    if (!out)
        return;
    /* A line that wraps could not be erased. */
    size_t width = MIN(columns / 4, BAR_WIDTH);
    text_print(out, progress->what, MIN(columns - width - FIGURE_WIDTH, 80));
    off_t position = progress->fd < 0 ? 0 : lseek(progress->fd, 0, SEEK_CUR);
    uint64_t done = progress->done + (uint64_t)MAX(position, 0);
    if (progress->total) {
        double share = MIN((double)done / (double)progress->total, 1);
        fputs(" [", out);
        for (size_t i = 0; i < width; i++)
            fputc(i < (size_t)(share * (double)width) ? '#' : '-', out);
        fprintf(out, "] %3d%%", (int)(share * 100));
    } else {
        fprintf(out, " %s", done ? format_size(done).text : "...");
    }
    fclose(out);
    fprintf(stderr, "\r%s\033[K", line);
    bar.is_drawn = true;
}

static void paint(void *unused)
{
    (void)unused;
    pthread_mutex_lock(&bar.lock);
    while (bar.latest) {
        pthread_mutex_unlock(&bar.lock);
        nanosleep(&(struct timespec){.tv_nsec = TICK_NS}, NULL);
        pthread_mutex_lock(&bar.lock);
        if (bar.latest && ++bar.ticks >= QUIET_TICKS)
            draw(bar.latest);
    }
    bar.is_painting = false;
    pthread_mutex_unlock(&bar.lock);
}

void progress_enable(void)
{
    if (!bar.painter && is_capable_terminal(STDERR_FILENO))
        bar.painter = worker_new("progress");
}

void progress_begin_file(struct progress *progress, const char *what, int fd, uint64_t size)
{
    *progress = (struct progress){.what = what, .total = size, .fd = fd};
    if (!bar.painter)
        return;
    pthread_mutex_lock(&bar.lock);
    progress->outer = bar.latest;
    bar.latest = progress;
    if (!bar.is_painting)
        worker_submit(bar.painter, paint, NULL);
    bar.is_painting = true;
    pthread_mutex_unlock(&bar.lock);
}

void progress_begin(struct progress *progress, const char *what, uint64_t total)
{
    progress_begin_file(progress, what, -1, total);
}

void progress_end(struct progress *progress)
{
    if (!bar.painter)
        return;
    pthread_mutex_lock(&bar.lock);
    struct progress **link = &bar.latest;
    while (*link && *link != progress)
        link = &(*link)->outer;
    if (*link)
        *link = progress->outer;
    if (!bar.latest)
        erase();
    pthread_mutex_unlock(&bar.lock);
}

void progress_print_above(const char *lines)
{
    if (!bar.painter) {
        fputs(lines, stderr);
        return;
    }
    pthread_mutex_lock(&bar.lock);
    erase();
    fputs(lines, stderr);
    pthread_mutex_unlock(&bar.lock);
}
