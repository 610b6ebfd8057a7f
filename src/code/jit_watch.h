/* A thread that keeps JITs caught up with their files until they finish. It takes no signals. */
#pragma once

#include "code/jit.h"

struct jit_watch;

struct jit_watch *jit_watch_new(void);
void jit_watch_add(struct jit_watch *watch, struct jit *jit);
void jit_watch_free(struct jit_watch *watch);
