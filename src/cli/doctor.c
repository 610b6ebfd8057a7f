#include "doctor/doctor.h"

#include "base/json.h"
#include "base/text.h"
#include "cli/commands.h"
#include "target/roots.h"

#define NAME_WIDTH 15

struct settings {
    const char *process;
    bool json;
};

static const struct option_spec options[] = {
    {'p', "pid", "PID|NAME", OPTION_TEXT, offsetof(struct settings, process),
     "Also check whether this process can be recorded"},
    {0, "json", NULL, OPTION_FLAG, offsetof(struct settings, json), "Print JSON, for scripts"},
    {0},
};

static void print_json(const struct checkup *checkup, pid_t target)
{
    struct json json = {.out = stdout};
    json_open(&json, NULL, '{');
    json_string(&json, "sampler", checkup->sampler);
    if (target)
        json_signed(&json, "pid", target);
    json_open(&json, "checks", '[');
    vec_each (check, &checkup->checks) {
        const struct diagnosis *result = &check->result;
        json_open(&json, NULL, '{');
        json_string(&json, "name", check->name);
        json_string(&json, "purpose", check->purpose);
        json_bool(&json, "works", !result->cause);
        if (result->cause) {
            char *why = text_valid(result->why);
            json_string(&json, "cause", result->cause);
            json_string(&json, "why", why);
            json_string(&json, "fix", result->fix[0] ? result->fix : NULL);
            free(why);
        }
        json_close(&json, '}');
    }
    json_close(&json, ']');
    json_close(&json, '}');
    json_end_line(&json);
}

static bool fail_alike(const struct check *a, const struct check *b)
{
    return a->result.cause && b->result.cause && strcmp(a->result.why, b->result.why) == 0 &&
           strcmp(a->result.fix, b->result.fix) == 0;
}

static void print_text(const struct checkup *checkup, pid_t target)
{
    vec_each (check, &checkup->checks) {
        printf("%-3s  %-*s %s\n", check->result.cause ? "no" : "yes", NAME_WIDTH, check->name,
               check->purpose);
        if (!check->result.cause)
            continue;
        const struct check *first = checkup->checks.items;
        while (!fail_alike(first, check))
            first++;
        if (first != check) {
            printf("       why: as for %s\n", first->name);
            continue;
        }
        char *why = text_printable(check->result.why);
        printf("       why: %s\n", why);
        if (check->result.fix[0])
            printf("       fix: %s\n", check->result.fix);
        free(why);
    }
    if (target)
        printf("\nProcess %d", target);
    else
        printf("\nA command");
    if (checkup->sampler)
        printf(" can be recorded here, with the %s sampler.\n", checkup->sampler);
    else
        puts(" cannot be recorded here.");
}

static int run(void *context, char **operands, struct error *err)
{
    (void)operands;
    const struct settings *settings = context;
    struct roots target = {0};
    struct checkup checkup = {0};
    int result = settings->process ? roots_find(&target, settings->process, err) : 0;
    if (result == 0)
        result = doctor_examine(&checkup, target.pid, err);
    if (result == 0) {
        (settings->json ? print_json : print_text)(&checkup, target.pid);
        result = checkup.sampler ? EXIT_SUCCESS : EXIT_FAILURE;
    }
    vec_free(&checkup.checks);
    roots_close(&target);
    return result;
}

const struct command doctor_command = {
    .name = "doctor",
    .operands = "",
    .summary = "Say what this machine allows, and how to unlock the rest",
    .examples = "  rearview doctor\n"
                "  rearview doctor -p redis-server\n",
    .options = options,
    .settings_size = sizeof(struct settings),
    .run = run,
};
