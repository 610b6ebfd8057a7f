#include "source/points/points.h"

#include <ctype.h>
#include <stdio.h>

#include "event/clock.h"

#define MAX_TITLE_SIZE 256

#define FIELD(member) offsetof(struct point_options, member)

static const struct option_spec options[] = {
    {0, "label", "NAME=VALUE", OPTION_TEXTS, FIELD(label_texts),
     "Keep argN, or the string str(argN), from a span's start"},
    {0, "enable-probes", NULL, OPTION_FLAG, FIELD(enables_probes),
     "Raise the semaphores of triggers' USDT probes, in the target's memory"},
    {0},
};

struct points_source {
    struct source source;
    struct triggers *triggers;
    clockid_t clock;
};

static bool parse_label(const char *text, struct label_spec *label)
{
    size_t size = strcspn(text, "=");
    if (!size || size > MAX_LABEL_NAME_SIZE || !text[size])
        return false;
    snprintf(label->name, sizeof label->name, "%.*s", (int)size, text);
    const char *value = text + size + 1;
    label->is_string = strncmp(value, "str(", 4) == 0;
    value += label->is_string ? 4 : 0;
    if (strncmp(value, "arg", 3) != 0 || !isdigit((unsigned char)value[3]))
        return false;
    char *end;
    unsigned long argument = strtoul(value + 3, &end, 10);
    label->argument = (unsigned)argument;
    return argument < MAX_ARGS && strcmp(end, label->is_string ? ")" : "") == 0;
}

static int add_label(struct point_options *points, const char *text,
                     const struct trigger_list *triggers, struct error *err)
{
    if (points->label_count == MAX_LABELS)
        return error_usage(err, "there can be at most %d labels", MAX_LABELS);
    struct label_spec *label = &points->labels[points->label_count++];
    if (!parse_label(text, label))
        return error_usage(
            err, "--label takes NAME=argN or NAME=str(argN), as in id=arg0, not '%s'", text);
    for (const struct label_spec *other = points->labels; other < label; other++)
        if (strcmp(other->name, label->name) == 0)
            return error_usage(err, "two labels are named '%s'", label->name);
    if (trigger_list_find(triggers, SUBJECT_CALL) < 0 &&
        (label->is_string || !triggers_name_functions(triggers)))
        return error_usage(err, "--label %s needs --on-slow%s", text,
                           label->is_string ? ": a string is read while its span lasts"
                                            : " or --on-call");
    return 0;
}

static int configure(void *context, const struct source_config *config, struct error *err)
{
    struct point_options *points = context;
    for (size_t i = 0; i < points->label_texts.count; i++)
        if (add_label(points, points->label_texts.items[i], &config->triggers, err) < 0)
            return -1;
    bool has_probe = false;
    for (size_t i = 0; i < config->triggers.count; i++)
        has_probe |= trigger_has_probe(&config->triggers.items[i]);
    if (points->enables_probes && !has_probe)
        return error_usage(err, "--enable-probes needs a trigger on a usdt:PROVIDER:NAME point");
    return 0;
}

bool operand_to_label(struct operand operand, const struct regs *regs,
                      const struct stack_copy *copy, struct span_label *label)
{
    uint64_t value = (uint64_t)operand.number;
    if (operand.kind == OPERAND_UNKNOWN ||
        (operand.kind != OPERAND_CONSTANT && !regs_has(regs, operand.reg)))
        return false;
    if (operand.kind != OPERAND_CONSTANT)
        value += regs->value[operand.reg];
    label->arg.kind = operand.is_signed ? ARG_SIGNED : ARG_UNSIGNED;
    bool is_unread = operand.kind == OPERAND_MEMORY && !stack_copy_read(copy, value, &value);
    label->unread_size = is_unread ? operand.size : 0;
    label->arg.value = is_unread ? value : number_of_size(value, operand.size, label->arg.kind);
    return true;
}

/* setproctitle() writes "program: text". Anything else may be the command's own arguments, which
 * can be private. Some titles go on to repeat those, so a title ends before the first word that
 * looks like an option, a setting, a path or a URL. */
bool title_from_command_line(char *words, size_t size)
{
    size_t length = strnlen(words, size), first = strcspn(words, " ");
    if (first < 2 || first >= length || words[first - 1] != ':')
        return false;
    for (size_t i = length; i < size; i++)
        if (words[i])
            return false;
    size_t kept = 0;
    for (char *word = words; *word; word += strspn(word, " ")) {
        size_t word_size = strcspn(word, " ");
        if (*word == '-' || strcspn(word, "=/\"'") < word_size)
            break;
        word += word_size;
        kept = (size_t)(word - words);
    }
    words[kept] = '\0';
    return kept > first;
}

static char *read_title(void *context, pid_t pid)
{
    (void)context;
    char words[MAX_TITLE_SIZE + 1] = "";
    ssize_t size = procfs_command_line(pid, words, MAX_TITLE_SIZE);
    return size > 0 && title_from_command_line(words, (size_t)size) ? must_strdup(words) : NULL;
}

static size_t read_memory(void *context, pid_t tid, uint64_t address, void *bytes, size_t size)
{
    (void)context;
    ssize_t got = procfs_read_memory(tid, address, bytes, size);
    return got > 0 ? (size_t)got : 0;
}

static uint64_t read_clock(void *context)
{
    return clock_now_ns(((const struct points_source *)context)->clock);
}

static struct source *points_open(const struct source_config *config,
                                  const struct source_host *host, struct error *err)
{
    (void)err;
    struct points_source *points = must_calloc(1, sizeof *points);
    *points = (struct points_source){
        {.type = &points_source_type, .fd = -1}, host->triggers, config->clock};
    triggers_set_reader(host->triggers,
                        (struct target_reader){read_memory, read_title, read_clock, points});
    return &points->source;
}

static void points_close(struct source *source)
{
    triggers_set_reader(((struct points_source *)source)->triggers, (struct target_reader){0});
    free(source);
}

const struct source_type points_source_type = {
    .options = options,
    .options_size = sizeof(struct point_options),
    .configure = configure,
    .open = points_open,
    .close = points_close,
};
