/* The commands that talk to a running recorder: mark, dump, status and stop. */
#include <errno.h>
#include <limits.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/say.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/saving.h"
#include "control/client.h"
#include "event/clock.h"

struct settings {
    const char *name, *output;
    bool json;
};

#define NAME_OPTION                                                      \
    {                                                                    \
        0, "name", "NAME", OPTION_TEXT, offsetof(struct settings, name), \
            "Which recorder, if there are several"                       \
    }

static const struct option_spec name_only[] = {NAME_OPTION, {0}};

static char *ask_one(const char *name, enum control_verb verb, const char *text, int fd,
                     struct error *err)
{
    uint64_t stamp_ns = clock_now_ns(CONTROL_CLOCK);
    struct recorder_list found;
    char *answer = control_find(&found, name, false, err) < 0
                       ? NULL
                       : control_ask(found.items, verb, stamp_ns, text, fd, err);
    control_list_free(&found);
    return answer;
}

/* Takes the answer, which is NULL after a failure. */
static int print_answer(char *answer)
{
    if (!answer)
        return -1;
    text_print(stdout, answer, SIZE_MAX);
    putchar('\n');
    free(answer);
    return 0;
}

static int run_mark(void *context, char **operands, struct error *err)
{
    const struct settings *settings = context;
    struct buffer text = {0};
    for (char **word = operands; *word; word++) {
        buffer_bytes(&text, " ", word > operands);
        buffer_bytes(&text, *word, strlen(*word));
    }
    buffer_string(&text, "");
    int result =
        text.count > CONTROL_MAX_TEXT + 1
            ? error_usage(err, "a marker's text can have at most %d bytes, not %zu",
                          CONTROL_MAX_TEXT, text.count - 1)
            : print_answer(ask_one(settings->name, CONTROL_MARK, (char *)text.items, -1, err));
    vec_free(&text);
    return result;
}

const struct command mark_command = {
    .name = "mark",
    .operands = "[TEXT...]",
    .summary = "Set a marker in a running recording",
    .examples = "  rearview mark\n"
                "  rearview mark now it lags\n",
    .options = name_only,
    .settings_size = sizeof(struct settings),
    .max_operands = UINT_MAX,
    .run = run_mark,
};

/* The file is opened here, with this user's rights, and the recorder gets only the descriptor. */
static int dump_to(struct rv_file *file, const struct settings *settings, struct error *err)
{
    if (rv_file_open(file, settings->output, saving_converter(settings->output), err) < 0)
        return -1;
    char *answer = ask_one(settings->name, CONTROL_DUMP, "", file->fd, err);
    if (!answer)
        return -1;
    int cause = (int)strtol(answer, NULL, 10);
    free(answer);
    errno = cause;
    if ((cause ? rv_file_failed(file, err) : rv_file_publish(file, err)) < 0)
        return -1;
    char *message = rv_file_describe(file);
    say("%s", message);
    free(message);
    return 0;
}

static int run_dump(void *context, char **operands, struct error *err)
{
    (void)operands;
    const struct settings *settings = context;
    if (!settings->output)
        return print_answer(ask_one(settings->name, CONTROL_DUMP, "", -1, err));
    if (strcmp(settings->output, "-") == 0 && isatty(STDOUT_FILENO))
        return error_usage(err, "a recording is binary; send -o - into a pipe or a file");
    struct rv_file file;
    int result = dump_to(&file, settings, err);
    rv_file_close(&file);
    return result;
}

const struct command dump_command = {
    .name = "dump",
    .operands = "",
    .summary = "Save a running recording's history, and let it go on",
    .examples = "  rearview dump -o now.rv\n"
                "  rearview dump -o - | rearview report -\n",
    .options =
        (const struct option_spec[]){{'o', "output", "FILE", OPTION_TEXT,
                                      offsetof(struct settings, output),
                                      "Where to write; by default beside the recorder's own file"},
                                     NAME_OPTION,
                                     {0}},
    .settings_size = sizeof(struct settings),
    .run = run_dump,
};

static int run_status(void *context, char **operands, struct error *err)
{
    (void)operands;
    const struct settings *settings = context;
    struct recorder_list found;
    int result = control_find(&found, settings->name, true, err);
    for (size_t i = 0; i < found.count && result == 0; i++) {
        char *answer =
            control_ask(&found.items[i], CONTROL_STATUS, 0, settings->json ? "json" : "", -1, err);
        if (answer && settings->json) {
            puts(answer);
            free(answer);
        } else if (answer) {
            for (char *line, *rest = answer; (line = strtok_r(NULL, "\n", &rest));)
                print_answer(must_strdup(line));
            free(answer);
        } else {
            result = -1;
        }
    }
    control_list_free(&found);
    return result;
}

const struct command status_command = {
    .name = "status",
    .operands = "",
    .summary = "Show the running recorders",
    .examples = "  rearview status\n",
    .options =
        (const struct option_spec[]){{0, "json", NULL, OPTION_FLAG, offsetof(struct settings, json),
                                      "Print a line of JSON for each"},
                                     NAME_OPTION,
                                     {0}},
    .settings_size = sizeof(struct settings),
    .run = run_status,
};

static int run_stop(void *context, char **operands, struct error *err)
{
    (void)operands;
    const struct settings *settings = context;
    return print_answer(ask_one(settings->name, CONTROL_STOP, "", -1, err));
}

const struct command stop_command = {
    .name = "stop",
    .operands = "",
    .summary = "End a running recording, and wait for its file",
    .examples = "  rearview stop --name redis-server\n",
    .options = name_only,
    .settings_size = sizeof(struct settings),
    .run = run_stop,
};
