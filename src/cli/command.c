#include "cli/command.h"

#include <fnmatch.h>
#include <getopt.h>
#include <stdio.h>

#include "base/buffer.h"
#include "base/units.h"
#include "cli/option_words.h"

/* getopt_long() gives this plus the option's index for a long option. */
#define LONG_OPTION 256
#define HELP_COLUMN 31

void option_list_add(struct option_list *options, const struct option_spec *table, size_t offset)
{
    for (; table && table->name; table++) {
        vec_push(options, *table);
        vec_last(options)->offset += offset;
    }
}

size_t command_options(const struct command *command, struct option_list *options)
{
    option_list_add(options, command->options, 0);
    return command->gather_options ? command->gather_options(options) : command->settings_size;
}

static void print_option(const struct option_spec *spec)
{
    int width = spec->letter ? printf("  -%c, ", spec->letter) : printf("      ");
    width += printf(spec->kind == OPTION_MAYBE_TEXTS ? "--%s[=%s]" : "--%s %s", spec->name,
                    spec->value_name ? spec->value_name : "");
    printf("%*s%s\n", MAX(HELP_COLUMN - width, 1), "", spec->help);
}

/* Moves the group's options up to follow the first `done`. Returns how many are done then. */
static size_t bring_forward(const struct option_group *group, struct option_list *options,
                            size_t done)
{
    char *names = must_strdup(group->names), *rest = names;
    for (const char *glob; (glob = strtok_r(NULL, " ", &rest));) {
        for (size_t i = done; i < options->count; i++) {
            struct option_spec spec = options->items[i];
            if (fnmatch(glob, spec.name, 0) != 0)
                continue;
            memmove(options->items + done + 1, options->items + done, (i - done) * sizeof spec);
            options->items[done++] = spec;
        }
    }
    free(names);
    return done;
}

const char **command_group_options(const struct command *command, struct option_list *options)
{
    const char **titles = must_calloc(options->count + 1, sizeof *titles);
    size_t done = 0;
    for (const struct option_group *group = command->groups; group && group->title; group++) {
        titles[done] = group->title;
        done = bring_forward(group, options, done);
    }
    titles[done] = command->groups ? "Other options" : "Options";
    return titles;
}

static void print_help(const struct command *command, struct option_list *options)
{
    printf("Usage: rearview %s [OPTIONS]%s%s\n\n%s.\n", command->name,
           *command->operands ? " " : "", command->operands, command->summary);
    const char **titles = command_group_options(command, options);
    for (size_t i = 0; i <= options->count; i++) {
        if (titles[i])
            printf("\n%s:\n", titles[i]);
        if (i < options->count)
            print_option(&options->items[i]);
    }
    free(titles);
    printf("%-*s%s\n\nExamples:\n%s", HELP_COLUMN, "  -h, --help", "Show this help",
           command->examples);
}

static int store_value(const struct option_spec *spec, const char *text, void *settings,
                       struct error *err)
{
    static int (*const parsers[])(const char *, uint64_t *,
                                  struct error *) = {[OPTION_COUNT] = parse_count,
                                                     [OPTION_DURATION] = parse_duration,
                                                     [OPTION_SIZE] = parse_size,
                                                     [OPTION_DELAY] = parse_duration};
    void *field = (char *)settings + spec->offset;
    if (spec->kind == OPTION_FLAG) {
        *(bool *)field = true;
    } else if (text && !*text) {
        return option_lacks_value(spec, NULL, err);
    } else if (spec->kind == OPTION_TEXTS || spec->kind == OPTION_MAYBE_TEXTS) {
        struct option_texts *texts = field;
        if (texts->count == MAX_REPEATS)
            return error_usage(err, "--%s can be given at most %d times", spec->name, MAX_REPEATS);
        texts->items[texts->count++] = text ?: "";
    } else if (spec->kind == OPTION_TEXT || spec->kind == OPTION_PAIR) {
        if (*(const char **)field)
            return error_usage(err, "--%s is given twice, and can be given only once", spec->name);
        *(const char **)field = text;
    } else if (parsers[spec->kind](text, field, err) < 0) {
        return error_usage(err, "--%s: %s", spec->name, err->text);
    } else if (!*(uint64_t *)field && spec->kind != OPTION_DELAY) {
        return error_usage(err, "--%s must be more than zero, not '%s'", spec->name, text);
    }
    return 0;
}

/* getopt_long() knows only of the first value. */
static int store_pair(const struct option_spec *spec, int argc, char **argv, void *settings,
                      struct error *err)
{
    if (optind == argc)
        return error_usage(err, "--%s needs two values: %s", spec->name, spec->value_name);
    const char **pair = (void *)((char *)settings + spec->offset);
    pair[1] = argv[optind++];
    return store_value(spec, optarg, settings, err);
}

static const struct option_spec *find_spec(const struct option_list *options, int code)
{
    vec_each (spec, options)
        if (code == spec->letter || code == LONG_OPTION + (spec - options->items))
            return spec;
    return NULL;
}

/* Returns 1 if help was asked for. */
static int parse_options(const struct command *command, const struct option_list *options, int argc,
                         char **argv, void *settings, struct option_words *words, struct error *err)
{
    VEC(struct option) longs = {0};
    struct buffer letters = {0};
    buffer_bytes(&letters, "+", command->operands_are_a_command);
    buffer_bytes(&letters, ":", 1);
    vec_each (spec, options) {
        int has_value =
            spec->kind == OPTION_MAYBE_TEXTS ? optional_argument : spec->kind != OPTION_FLAG;
        vec_push(&longs,
                 (struct option){spec->name, has_value, NULL, LONG_OPTION + (int)longs.count});
        if (spec->letter)
            buffer_bytes(&letters, (char[]){spec->letter, ':'}, has_value ? 2 : 1);
    }
    vec_push(&longs, (struct option){"help", no_argument, NULL, 'h'});
    vec_push(&longs, (struct option){0});
    buffer_string(&letters, "h");

    int result = 0;
    for (int code;
         result == 0 && (result = option_check_dashes(words, err)) == 0 &&
         (code = getopt_long(argc, argv, (char *)letters.items, longs.items, NULL)) != -1;) {
        const struct option_spec *spec = find_spec(options, code);
        const char *value;
        if (spec && spec->kind == OPTION_PAIR)
            result = store_pair(spec, argc, argv, settings, err);
        else if (spec)
            result = option_take_value(words, spec, &value, err)
                         ?: store_value(spec, value, settings, err);
        else if (code == 'h')
            result = 1;
        else if (code == ':')
            result = error_usage(err, "%s needs a value", argv[optind - 1]);
        else if (optopt > 0 && optopt < LONG_OPTION)
            result = error_usage(err, "unknown option '-%c'", optopt);
        else
            result = option_unknown(words, argv[optind - 1], err);
    }
    vec_free(&longs);
    vec_free(&letters);
    return result;
}

int command_run(const struct command *command, int argc, char **argv, struct error *err)
{
    struct option_list options = {0};
    void *settings = must_calloc(1, command_options(command, &options));
    struct option_words words = {&options, .argv = argv};
    int result = parse_options(command, &options, argc, argv, settings, &words, err);
    unsigned count = (unsigned)(argc - optind);
    if (result == 1) {
        print_help(command, &options);
        result = 0;
    } else if (result == 0 && count < command->min_operands) {
        result = error_usage(err, "%s needs a %s", command->name, command->operands);
    } else if (result == 0 && count > command->max_operands) {
        result = error_usage(err, "unexpected argument '%s'",
                             argv[(unsigned)optind + command->max_operands]);
    } else if (result == 0) {
        result = command->run(settings, argv + optind, err);
    }
    vec_free_objects(&words.made);
    free(settings);
    vec_free(&options);
    return result;
}
