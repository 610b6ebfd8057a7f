#include "gpu/settings.h"

#include <pthread.h>
#include <rearview/gpu_trace.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SEPARATORS ", \t\r\n"

static struct gpu_settings settings;

static bool word_is(const char *word, size_t length, const char *name)
{
    return strlen(name) == length && strncasecmp(word, name, length) == 0;
}

static uint64_t bits_named(const char *word, size_t length, const char *const *names,
                           uint32_t count)
{
    uint64_t bits = 0;
    for (uint32_t i = 0; i < count; i++)
        if (word_is(word, length, names[i]) || word_is(word, length, "all"))
            bits |= UINT64_C(1) << i;
    return bits;
}

static void warn_of_word(const char *variable, const char *word, size_t length,
                         const char *const *names, uint32_t count)
{
    flockfile(stderr);
    fprintf(stderr, "rearview: ignoring '%.*s' in %s; it takes", (int)length, word, variable);
    for (uint32_t i = 0; i < count; i++)
        fprintf(stderr, "%s %s", i ? "," : "", names[i]);
    fputc('\n', stderr);
    funlockfile(stderr);
}

uint64_t rearview_gpu_toggles(const char *variable, const char *const *names, uint32_t count,
                              uint64_t defaults)
{
    if (count > 64)
        count = 64;
    const char *word = secure_getenv(variable);
    while (word && *(word += strspn(word, SEPARATORS))) {
        bool clears = *word == '-';
        word += clears || *word == '+';
        size_t length = strcspn(word, SEPARATORS);
        uint64_t bits = bits_named(word, length, names, count);
        if (!bits)
            warn_of_word(variable, word, length, names, count);
        defaults = clears ? defaults & ~bits : defaults | bits;
        word += length;
    }
    return defaults;
}

static void read_settings(void)
{
    enum { PRINT, PRINT_CSV, PRINT_JSON, MARKERS, WORD_COUNT };
    static const char *const words[] = {"print", "print_csv", "print_json", "markers"};
    uint64_t bits = rearview_gpu_toggles("REARVIEW_GPU_TRACES", words, WORD_COUNT, 0);
    settings.format = bits & 1 << PRINT_JSON  ? GPU_FORMAT_JSON
                      : bits & 1 << PRINT_CSV ? GPU_FORMAT_CSV
                      : bits & 1 << PRINT     ? GPU_FORMAT_TEXT
                                              : GPU_FORMAT_NONE;
    settings.markers = bits & 1 << MARKERS;
    const char *path = secure_getenv("REARVIEW_GPU_TRACEFILE");
    if (!path || !*path)
        return;
    if (!settings.format)
        settings.format = GPU_FORMAT_TEXT;
    if (strcmp(path, "-") != 0)
        settings.path = strdup(path);
}

const struct gpu_settings *gpu_settings(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_settings);
    return &settings;
}
