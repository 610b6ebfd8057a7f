/* A background thread that keeps refreshing runtimes, each until it has finished. */
#pragma once

struct runtime;
struct runtime_watch;

struct runtime_watch *runtime_watch_new(void);

/* The watch retains the runtime's module. */
void runtime_watch_add(struct runtime_watch *watch, struct runtime *runtime);

/* Waits for the thread. Accepts NULL. */
void runtime_watch_free(struct runtime_watch *watch);
