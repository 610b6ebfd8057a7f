#include "store/spool_folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/output.h"
#include "base/say.h"
#include "store/chunk_reader.h"
#include "store/raw_record.h"
#include "store/record.h"

/* It is empty until its run has ended in order. */
#define MARKER "rearview.spool"

#define SEGMENT "segment-"
#define INTERRUPTED "interrupted-"
#define ENDED "ended"
#define INTERRUPTED_KEPT 3

#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

typedef VEC(uint64_t) number_list;

static struct formatted numbered(const char *prefix, uint64_t number)
{
    struct formatted name;
    snprintf(name.text, sizeof name.text, "%s%" PRIu64, prefix, number);
    return name;
}

struct formatted spool_segment_name(uint64_t number)
{
    return numbered(SEGMENT, number);
}

static int by_number(const void *left, const void *right)
{
    return ORDER(*(const uint64_t *)left, *(const uint64_t *)right);
}

/* The numbers of the entries that are named with the prefix and a number, in order. */
static number_list list_numbered(int folder, const char *prefix)
{
    number_list numbers = {0};
    DIR *entries = fdopendir(openat(folder, ".", FOLDER_FLAGS));
    for (const struct dirent *entry; entries && (entry = readdir(entries));) {
        const char *name = entry->d_name;
        uint64_t number = strtoull(name + strnlen(name, strlen(prefix)), NULL, 10);
        if (number && strcmp(name, numbered(prefix, number).text) == 0)
            vec_push(&numbers, number);
    }
    if (entries)
        closedir(entries);
    vec_sort(&numbers, by_number);
    return numbers;
}

bool spool_is_folder(const char *path)
{
    char *marker = must_format("%s/" MARKER, path);
    bool exists = access(marker, F_OK) == 0;
    free(marker);
    return exists;
}

/* Records are spooled in the order that they become known, which for some is long after their time.
 * So each is given a horizon to go before it, whose time is filled in once all have been seen. */
struct horizon {
    off_t offset;
    uint64_t next_start_ns;
};

NAMED_VEC(horizons, struct horizon);

/* UINT64_MAX for a record that has no events. */
static uint64_t start_of(uint32_t type, struct cursor payload)
{
    struct chunk_header chunk;
    struct raw_block block;
    if (type == RV_CHUNK && chunk_read_header(&payload, &chunk))
        return chunk.span.start_ns;
    return type == RV_RAW_BLOCK && raw_read_block(&payload, &block) ? block.span.start_ns
                                                                    : UINT64_MAX;
}

/* Takes the descriptor `from`. */
static int copy_records(int from, int to, struct horizons *horizons)
{
    struct record_reader reader = {record_open(from), .quota = &(struct quota){0}};
    struct buffer records = {0};
    uint32_t type;
    int result = 0;
    for (struct cursor payload;
         reader.file && result == 0 && record_next(&reader, &type, &payload);) {
        vec_push(horizons, (struct horizon){lseek(to, 0, SEEK_CUR), start_of(type, payload)});
        records.count = 0;
        record_put_horizon(&records, 0);
        record_put(&records, type, payload.at, payload.left);
        result = file_write_all(to, records.items, records.count);
    }
    vec_free(&records);
    vec_free(&reader.payload);
    if (reader.file)
        fclose(reader.file);
    return result;
}

static int fill_in_horizons(int fd, const struct horizons *horizons)
{
    struct buffer record = {0};
    uint64_t earliest_ns = UINT64_MAX;
    int result = 0;
    for (size_t i = horizons->count; i-- && result == 0; record.count = 0) {
        earliest_ns = MIN(earliest_ns, horizons->items[i].next_start_ns);
        record_put_horizon(&record, earliest_ns);
        result = pwrite(fd, record.items, record.count, horizons->items[i].offset) < 0 ? -1 : 0;
    }
    vec_free(&record);
    return result;
}

int spool_folder_join(const char *path, struct error *err)
{
    int folder = open(path, FOLDER_FLAGS);
    if (folder < 0)
        return error_set(err, "cannot open %s: %m", path);
    number_list numbers = list_numbered(folder, SEGMENT);
    close(folder);
    int fd = numbers.count ? file_open_scratch(err)
                           : error_set(err, "%s is a spool with nothing in it yet", path);
    struct horizons horizons = {0};
    struct buffer header = {0};
    record_put_file_header(&header);
    int result = fd < 0 ? 0 : file_write_all(fd, header.items, header.count);
    for (size_t i = 0; i < numbers.count && fd >= 0 && result == 0; i++) {
        char *name = must_format("%s/%s", path, spool_segment_name(numbers.items[i]).text);
        int segment = file_open_regular(name);
        /* A running recorder may have just removed it. */
        result = segment < 0 && errno != ENOENT ? -1 : copy_records(segment, fd, &horizons);
        free(name);
    }
    if (result < 0 || fill_in_horizons(fd, &horizons) < 0) {
        error_fill(err, false, "cannot copy %s to a scratch file: %m", path);
        file_close(&fd);
    }
    vec_free(&horizons);
    vec_free(&header);
    vec_free(&numbers);
    return fd;
}

static bool has_marker(int folder)
{
    return faccessat(folder, MARKER, F_OK, 0) == 0;
}

/* Whether it is no spool, and yet has entries that a spool would take for its own. */
static bool has_namesakes(int folder)
{
    number_list numbers = list_numbered(folder, SEGMENT);
    bool has_any = numbers.count || faccessat(folder, ENDED, F_OK, 0) == 0;
    vec_free(&numbers);
    return has_any && !has_marker(folder);
}

/* It removes only a spool's own files, so a folder with anything else in it stays. */
static void remove_run(int parent, const char *name)
{
    int folder = openat(parent, name, FOLDER_FLAGS | O_NOFOLLOW);
    folder = file_keep_if(folder, folder >= 0 && has_marker(folder));
    if (folder < 0)
        return;
    number_list numbers = list_numbered(folder, SEGMENT);
    vec_each (number, &numbers)
        unlinkat(folder, spool_segment_name(*number).text, 0);
    unlinkat(folder, MARKER, 0);
    unlinkat(parent, name, AT_REMOVEDIR);
    vec_free(&numbers);
    close(folder);
}

static int open_folder(int parent, const char *name, int flags)
{
    bool is_new = mkdirat(parent, name, 0700) == 0;
    int folder = is_new || errno == EEXIST
                     ? openat(parent, name, FOLDER_FLAGS | flags | (is_new ? O_NOFOLLOW : 0))
                     : -1;
    if (is_new && folder >= 0)
        output_give_to_sudo_user(folder);
    return folder;
}

static int open_marker(int folder)
{
    int fd = openat(folder, MARKER, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd >= 0)
        output_give_to_sudo_user(fd);
    else if (errno == EEXIST)
        fd = openat(folder, MARKER, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    /* It gets truncated, so it must not be a link to some other file. */
    struct stat status;
    if (fd < 0 || (fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_nlink == 1))
        return fd;
    close(fd);
    errno = EEXIST;
    return -1;
}

/* Makes room for one more run of that kind, and gives its name. */
static struct formatted make_room(int folder, bool has_ended)
{
    if (has_ended) {
        remove_run(folder, ENDED);
        return (struct formatted){ENDED};
    }
    number_list runs = list_numbered(folder, INTERRUPTED);
    for (size_t i = 0; i + INTERRUPTED_KEPT <= runs.count; i++)
        remove_run(folder, numbered(INTERRUPTED, runs.items[i]).text);
    struct formatted name = numbered(INTERRUPTED, runs.count ? *vec_last(&runs) + 1 : 1);
    vec_free(&runs);
    return name;
}

/* Renaming needs next to no space, so this works on a disk that is nearly full. */
static int move_aside(const char *path, int folder, const number_list *segments, bool has_ended)
{
    struct formatted name = make_room(folder, has_ended);
    int aside = open_folder(folder, name.text, O_NOFOLLOW);
    int marker = aside < 0 ? -1 : open_marker(aside), result = marker < 0 ? -1 : 0;
    for (size_t i = 0; i < segments->count && result == 0; i++) {
        struct formatted segment = spool_segment_name(segments->items[i]);
        result = renameat(folder, segment.text, aside, segment.text);
    }
    if (result == 0 && !has_ended)
        say("the last run was interrupted; what it spooled is in %s/%s", path, name.text);
    int cause = errno;
    file_close(&marker);
    file_close(&aside);
    errno = cause;
    return result;
}

int spool_folder_take(const char *path, int *marker_fd, struct error *err)
{
    int folder = open_folder(AT_FDCWD, path, 0);
    *marker_fd = -1;
    if (folder >= 0 && has_namesakes(folder)) {
        close(folder);
        return error_set(err, "%s has files named like a spool's; give --spool a new folder", path);
    }
    *marker_fd = folder < 0 ? -1 : open_marker(folder);
    int result = *marker_fd < 0 ? -1 : flock(*marker_fd, LOCK_EX | LOCK_NB);
    number_list segments = result == 0 ? list_numbered(folder, SEGMENT) : (number_list){0};
    if (segments.count)
        result = move_aside(path, folder, &segments, lseek(*marker_fd, 0, SEEK_END) > 0);
    vec_free(&segments);
    if (result == 0 && ftruncate(*marker_fd, 0) == 0)
        return folder;
    if (errno == EWOULDBLOCK)
        error_fill(err, false, "another recorder is spooling to %s; give --spool another folder",
                   path);
    else
        error_fill(err, false, "cannot spool to %s: %m; give --spool a folder that you can write",
                   path);
    file_close(&folder);
    return -1;
}

/* If this fails, the next run only takes more care of the segments than it need. */
void spool_folder_mark_ended(int marker_fd)
{
    (void)!pwrite(marker_fd, ENDED "\n", sizeof ENDED, 0);
}
