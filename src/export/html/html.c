/* The page: a viewer, with each recording's report and timeline as its data. */
#include "base/json.h"
#include "base/say.h"
#include "base/units.h"
#include "export/export.h"
#include "export/html/columns.h"
#include "export/html/document.h"
#include "input/folder.h"
#include "report/report.h"
#include "report/triage/triage.h"

/* Further snapshots are listed, but have no timeline. */
#define MOST_SNAPSHOTS 100

/* However many snapshots there are, each gets this part of the limits on detail. */
#define MOST_SHARES 10

NAMED_VEC(snapshots, const struct snapshot *);

/* Text that is written to a stream, and then becomes a block. */
struct draft {
    FILE *stream;
    char *text;
    size_t size;
};

static FILE *draft_open(struct draft *draft)
{
    draft->stream = open_memstream(&draft->text, &draft->size);
    if (!draft->stream)
        abort();
    return draft->stream;
}

static void draft_finish(struct draft *draft, const char *name, size_t number, FILE *out)
{
    if (fclose(draft->stream) != 0)
        abort();
    document_add_block(out, name, number, draft->text, draft->size);
    free(draft->text);
}

/* `spikes` gets the surroundings of all that the report explains. */
static int add_report(struct input *input, struct between between, size_t number,
                      struct range_list *spikes, FILE *out, struct error *err)
{
    struct report_options options = {REPORT_JSON, between, .omits_arguments = true,
                                     .explained = spikes};
    struct draft report;
    int result = report_write(input, options, draft_open(&report), err);
    draft_finish(&report, "report", number, out);
    vec_each (spike, spikes) {
        uint64_t margin_ns = MAX((spike->end_ns - spike->start_ns) / 2, 10 * MILLISECOND);
        *spike = (struct range){minus(spike->start_ns, margin_ns), spike->end_ns + margin_ns};
    }
    return result < 0 ? -1 : input_rewind(input, err);
}

static int add_recording(struct input *input, struct between between, size_t number, size_t share,
                         FILE *out, struct error *err)
{
    struct lanes lanes = {.share = (unsigned)share};
    struct range range = RANGE_ALL;
    int result = between.edges[0] ? between_find(between, input, &range, NULL, err) : 0;
    if (result == 0)
        result = add_report(input, between, number, &lanes.near, out, err);
    if (result == 0)
        result = lanes_read(&lanes, input, range, err);
    if (result == 0) {
        struct draft tables;
        struct buffer columns = {0};
        columns_write(&lanes, input->catalog, draft_open(&tables), &columns);
        draft_finish(&tables, "tables", number, out);
        document_add_block(out, "columns", number, columns.items, columns.count);
        vec_free(&columns);
    }
    lanes_free(&lanes);
    return result;
}

static int add_file(const struct export_inputs *inputs, const char *path, size_t number,
                    size_t count, FILE *out, struct error *err)
{
    struct input *input = inputs->open(inputs->context, path, err);
    if (!input)
        return -1;
    int result = add_recording(input, inputs->between, number, MIN(count, MOST_SHARES), out, err);
    inputs->close(input);
    return result;
}

/* The longest snapshot of each cause, then the second longest of each, and so on. Those with no
 * trigger come last. */
static struct snapshots choose_snapshots(const struct triage *triage)
{
    struct snapshots chosen = {0};
    for (size_t rank = 0; rank < MOST_SNAPSHOTS; rank++)
        vec_each (group, &triage->groups)
            if (rank < group->snapshots.count)
                vec_push(&chosen, group->snapshots.items[rank]);
    vec_each (snapshot, &triage->snapshots)
        if (!snapshot->refusal && !snapshot->summary)
            vec_push(&chosen, snapshot);
    chosen.count = MIN(chosen.count, MOST_SNAPSHOTS);
    return chosen;
}

/* The block of files says which recording has each number. */
static void add_snapshots(const struct export_inputs *inputs, const struct triage *triage,
                          FILE *out)
{
    struct draft groups, files;
    triage_print_json(triage, draft_open(&groups));
    draft_finish(&groups, "triage", 0, out);
    struct snapshots chosen = choose_snapshots(triage);
    struct json json = {.out = draft_open(&files)};
    json_open(&json, NULL, '[');
    for (size_t i = 0; i < chosen.count; i++) {
        struct error err = {0};
        const char *path = inputs->paths[chosen.items[i] - triage->snapshots.items];
        bool is_added = add_file(inputs, path, i, chosen.count, out, &err) == 0;
        if (!is_added)
            say("warning: the page has no timeline of %s: %s", path, err.text);
        json_string(&json, NULL, is_added ? chosen.items[i]->file : NULL);
    }
    json_close(&json, ']');
    draft_finish(&files, "files", 0, out);
    vec_free(&chosen);
}

/* The page is sent on. So it names snapshots from the folder that holds them all, and does not name
 * the other files that lay there. */
static void hide_paths(struct triage *triage)
{
    const char *first = triage->snapshots.items[0].file;
    size_t shared = strlen(first);
    vec_each (snapshot, &triage->snapshots)
        while (shared && (first[shared - 1] != '/' || strncmp(first, snapshot->file, shared) != 0))
            shared--;
    vec_each (snapshot, &triage->snapshots) {
        snapshot->file = snapshot->refusal ? "" : snapshot->file + shared;
        snapshot->refusal = snapshot->refusal ? "" : NULL;
    }
}

static int add_collection(struct export_inputs inputs, FILE *out, struct error *err)
{
    if (inputs.between.edges[0])
        return error_usage(err, "--between is for one recording");
    struct paths paths = {0};
    int result = paths_expand(inputs.paths, &paths, err);
    if (result == 0) {
        struct triage triage = triage_find(paths.items, paths.count);
        vec_each (snapshot, &triage.snapshots)
            if (snapshot->refusal)
                say("warning: skipped %s: %s", snapshot->file, snapshot->refusal);
        inputs.paths = paths.items;
        if (triage.read_count) {
            hide_paths(&triage);
            add_snapshots(&inputs, &triage, out);
        } else {
            result = error_set(err, "none of those files is a whole recording");
        }
        triage_free(&triage);
    }
    vec_free_objects(&paths);
    return result;
}

int export_html(const struct export_inputs *inputs, FILE *out, struct error *err)
{
    document_begin(out);
    int result = inputs->paths[1] || path_is_collection(inputs->paths[0])
                     ? add_collection(*inputs, out, err)
                     : add_file(inputs, inputs->paths[0], 0, 1, out, err);
    if (result == 0)
        document_end(out);
    return result;
}
