/* The spool's limits, and what can be read from it at any moment. */
#include "store/disk_spool.h"

#include <dirent.h>
#include <ftw.h>
#include <sys/stat.h>
#include <unistd.h>

#include "recording.h"
#include "store/spool_folder.h"
#include "unit.h"

struct rig {
    char folder[32];
    struct script script;
    struct disk_spool *spool;
};

static const struct recording_info info = {
    .target = "program", .began_ns = AT(0), .start_ns = AT(0)};

static void start(struct rig *rig, uint64_t last_ns, uint64_t limit_bytes)
{
    if (!*rig->folder)
        assert_non_null(mkdtemp(strcpy(rig->folder, "/tmp/rearview-spool-XXXXXX")));
    rig->spool = disk_spool_open(rig->folder, limit_bytes, last_ns, &(struct error){0});
    assert_non_null(rig->spool);
    rig->script = script_new(last_ns, 64 * MIB);
    store_spool_to(rig->script.store, rig->spool);
    store_stream_info(rig->script.store, &info);
}

/* Scripted time runs faster than any disk, so it waits for each stretch. */
static void run(struct rig *rig, uint64_t from_ms, uint64_t to_ms)
{
    uint64_t seed = from_ms;
    for (uint64_t ms = from_ms; ms < to_ms; ms += 10) {
        struct event sample = {EVENT_SAMPLE, .tid = 1, .time_ns = AT(ms),
                               .sample = {"cpu-clock", .weight = random_next(&seed)}};
        script_add(&rig->script, sample, "mab");
        if (ms % 500 == 0) {
            snapshot_free(
                store_snapshot(rig->script.store,
                               &(struct recording_info){.start_ns = UINT64_MAX, .end_ns = AT(ms)}));
            disk_spool_wait(rig->spool);
        }
    }
}

static void stop(struct rig *rig)
{
    script_free(&rig->script);
    disk_spool_close(rig->spool);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path);
}

static uint64_t size_on_disk(const char *path)
{
    uint64_t size = 0;
    DIR *folder = opendir(path);
    struct stat status;
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (fstatat(dirfd(folder), entry->d_name, &status, 0) == 0 && S_ISREG(status.st_mode))
            size += (uint64_t)status.st_size;
    closedir(folder);
    return size;
}

/* Checks that no sample is missing between its start and its end. */
static struct range read_whole(const char *path, const char *dropped_by)
{
    struct error err;
    struct input *input = input_open(path, true, &err);
    assert_non_null(input);
    struct event_list events = {0};
    assert_int_equal(input_read(input, event_list_sink(&events), &err), 0);
    struct range range = {input->info.start_ns, input->info.end_ns};
    uint64_t next_ns = events.items[0].time_ns;
    assert_in_range(next_ns, range.start_ns, range.start_ns + 10 * MILLISECOND);
    vec_each (event, &events) {
        assert_int_equal(event->type, EVENT_SAMPLE);
        assert_int_equal(event->time_ns, next_ns);
        next_ns += 10 * MILLISECOND;
    }
    assert_true(next_ns >= range.end_ns);
    assert_string_equal(input->info.dropped_by ?: "", dropped_by);
    vec_each (warning, &input->warnings)
        assert_null(strstr(*warning, "damaged"));
    vec_free(&events);
    input_close(input);
    return range;
}

TEST(it_follows_the_window_and_is_less_than_a_second_behind)
{
    struct rig rig = {0};
    start(&rig, 4 * SECOND, 64 * MIB);
    run(&rig, 0, 9990);
    struct range range = read_whole(rig.folder, "last");
    assert_in_range(range.start_ns, AT(3000), AT(5990));
    assert_true(range.end_ns > AT(8990));
    stop(&rig);
    nftw(rig.folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

TEST(it_never_passes_its_limit)
{
    struct rig rig = {0};
    start(&rig, 100 * SECOND, 8 * KIB);
    for (uint64_t ms = 0; ms < 12000; ms += 500) {
        run(&rig, ms, ms + 500);
        assert_true(size_on_disk(rig.folder) <= 8 * KIB);
    }
    assert_true(size_on_disk(rig.folder) > 4 * KIB);
    assert_int_equal(read_whole(rig.folder, "memory").end_ns, AT(11500));
    stop(&rig);
    nftw(rig.folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

TEST(a_power_cut_loses_only_the_torn_record_and_three_such_runs_are_kept)
{
    struct rig rig = {0};
    for (int count = 0; count < 5; count++) {
        start(&rig, 100 * SECOND, 64 * MIB);
        run(&rig, 0, 1010);
        stop(&rig);
        char *segment = must_format("%s/segment-1", rig.folder),
             *marker = must_format("%s/rearview.spool", rig.folder);
        assert_int_equal(truncate(marker, 0), 0);
        assert_int_equal(truncate(segment, (off_t)size_on_disk(rig.folder) - 300), 0);
        assert_int_equal(read_whole(rig.folder, "").end_ns, AT(500));
        free(segment);
        free(marker);
    }
    for (int number = 1; number <= 5; number++) {
        char *path = must_format("%s/interrupted-%d", rig.folder, number);
        assert_int_equal(spool_is_folder(path), number >= 2 && number <= 4);
        free(path);
    }
    nftw(rig.folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_follows_the_window_and_is_less_than_a_second_behind),
        cmocka_unit_test(it_never_passes_its_limit),
        cmocka_unit_test(a_power_cut_loses_only_the_torn_record_and_three_such_runs_are_kept),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
