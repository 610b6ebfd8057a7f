#include "recorder/series.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/map.h"
#include "store/record.h"

/* A longer number is not one of ours, and counting on from it could overflow. */
#define MAX_DIGITS 15

static const char *suffix_of(const char *output)
{
    const char *base = path_base(output), *dot = strrchr(base, '.');
    return dot && dot > base ? dot : base + strlen(base);
}

char *series_path(const struct series *series, uint64_t number)
{
    const char *suffix = suffix_of(series->output);
    return must_format("%.*s-%s%" PRIu64 "%s", (int)(suffix - series->output), series->output,
                       series->label, number, suffix);
}

/* 0 if the name is not one of the series. */
static uint64_t number_in(const struct series *series, const char *name)
{
    const char *base = path_base(series->output), *suffix = suffix_of(series->output);
    size_t before = (size_t)(suffix - base) + 1 + strlen(series->label);
    if (strlen(name) <= before)
        return 0;
    char digits[MAX_DIGITS + 1] = "";
    memcpy(digits, name + before, MIN(strspn(name + before, "0123456789"), MAX_DIGITS));
    uint64_t number = strtoull(digits, NULL, 10);
    char *path = series_path(series, number);
    bool matches = strcmp(path_base(path), name) == 0;
    free(path);
    return matches ? number : 0;
}

static void adopt(struct series *series, uint64_t number, const char *name)
{
    char *path = series_path(series, number);
    struct recording_info info = {0};
    record_read_first_info(path, &info);
    if (info.series && strcmp(info.series, name) == 0)
        vec_push(&series->kept, (struct series_file){number, 0, info.severity_ns, info.cause});
    info_free(&info);
    free(path);
}

void series_resume(struct series *series, const char *name)
{
    char *path =
        must_format("%.*s.", (int)(path_base(series->output) - series->output), series->output);
    DIR *folder = opendir(path);
    free(path);
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        uint64_t number = number_in(series, entry->d_name);
        series->last_number = MAX(series->last_number, number);
        if (number && series->most_kept)
            adopt(series, number, name);
    }
    if (folder)
        closedir(folder);
}

char *series_take_in(struct series *series)
{
    struct recording_info info = {0};
    record_read_first_info(series->output, &info);
    char *path = info.triggers_from_ns ? series_path(series, series->last_number + 1) : NULL;
    info_free(&info);
    if (path && renameat2(AT_FDCWD, series->output, AT_FDCWD, path, RENAME_NOREPLACE) == 0) {
        series->last_number++;
        return path;
    }
    free(path);
    return NULL;
}

struct series_file *series_find(const struct series *series, uint64_t id)
{
    vec_each (file, &series->kept)
        if (id && file->id == id)
            return file;
    return NULL;
}

static bool is_milder(const struct series *series, const struct series_file *file,
                      const struct series_file *other)
{
    if (series->keeps_newest)
        return file->number < other->number;
    return file->severity_ns != other->severity_ns ? file->severity_ns < other->severity_ns
                                                   : file->number > other->number;
}

/* NULL while there is room for all. */
static struct series_file *next_to_go(const struct series *series)
{
    if (!series->most_kept || series->kept.count <= series->most_kept)
        return NULL;
    struct map worst = {0}; /* By cause. */
    vec_each (file, &series->kept) {
        const struct series_file *known = map_pointer(&worst, file->cause);
        if (!known || is_milder(series, known, file))
            map_set_pointer(&worst, file->cause, file);
    }
    bool has_repeats = worst.count < series->kept.count;
    struct series_file *mildest = NULL;
    vec_each (file, &series->kept)
        if ((!has_repeats || map_pointer(&worst, file->cause) != file) &&
            (!mildest || is_milder(series, file, mildest)))
            mildest = file;
    map_free(&worst);
    return mildest;
}

bool series_has_file(const struct series *series, uint64_t number)
{
    char *path = series_path(series, number);
    bool exists = lstat(path, &(struct stat){0}) == 0;
    free(path);
    return exists;
}

void series_forget_missing(struct series *series)
{
    for (size_t i = series->kept.count; i--;)
        if (!series->kept.items[i].id && !series_has_file(series, series->kept.items[i].number))
            vec_remove(&series->kept, i, 1);
}

bool series_file_is_same(const struct series *series, struct series_file file)
{
    char *path = series_path(series, file.number);
    struct recording_info info = {0};
    bool is_same = record_read_first_info(path, &info) && info.series &&
                   info.severity_ns == file.severity_ns && info.cause == file.cause;
    info_free(&info);
    free(path);
    return is_same;
}

uint64_t series_number(struct series *series, struct series_file snapshot)
{
    const struct series_file *earlier = series_find(series, snapshot.id);
    if (earlier)
        return earlier->number;
    while (series_has_file(series, series->last_number + 1))
        series->last_number++;
    snapshot.number = series->last_number + 1;
    vec_push(&series->kept, snapshot);
    bool is_wanted = next_to_go(series) != vec_last(&series->kept);
    series->kept.count--;
    return is_wanted ? snapshot.number : 0;
}

struct series_file series_add(struct series *series, struct series_file file,
                              bool will_be_rewritten)
{
    struct series_file *earlier = series_find(series, file.id);
    bool is_new = !earlier;
    if (earlier)
        *earlier = series->kept.items[--series->kept.count];
    file.id = will_be_rewritten ? file.id : 0;
    if (series->most_kept || will_be_rewritten)
        vec_push(&series->kept, file);
    series->last_number = MAX(series->last_number, file.number);
    struct series_file *going = is_new ? next_to_go(series) : NULL;
    if (!going)
        return (struct series_file){0};
    struct series_file gone = *going;
    *going = series->kept.items[--series->kept.count];
    return gone;
}

uint64_t series_threshold_ns(const struct series *series)
{
    if (!series->most_kept || series->kept.count < series->most_kept)
        return 0;
    uint64_t mildest_ns = UINT64_MAX;
    vec_each (file, &series->kept)
        mildest_ns = MIN(mildest_ns, file->severity_ns);
    return mildest_ns;
}

void series_free(struct series *series)
{
    vec_free(&series->kept);
}
