/* The GPU tracing settings that come from environment variables. A setuid program ignores them. */
#pragma once

#include <stdbool.h>

enum gpu_format { GPU_FORMAT_NONE, GPU_FORMAT_TEXT, GPU_FORMAT_CSV, GPU_FORMAT_JSON };

struct gpu_settings {
    enum gpu_format format;
    bool markers;
    const char *path; /* NULL for stdout. It may hold %p and %i. */
};

/* Read once. */
const struct gpu_settings *gpu_settings(void);
