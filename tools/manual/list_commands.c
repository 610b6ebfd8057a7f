/* Prints the commands' tables as JSON, for tables.py. */
#include "base/json.h"
#include "base/vec.h"
#include "cli/commands.h"

static void write_option(struct json *json, const struct option_spec *spec, const char *heading)
{
    json_open(json, NULL, '{');
    json_string(json, "letter", (char[]){spec->letter, '\0'});
    json_string(json, "name", spec->name);
    json_string(json, "value", spec->value_name ?: "");
    json_string(json, "help", spec->help);
    json_string(json, "heading", heading ?: "");
    json_bool(json, "value_is_optional", spec->kind == OPTION_MAYBE_TEXTS);
    json_bool(json, "takes_two", spec->kind == OPTION_PAIR);
    json_close(json, '}');
}

static void write_command(struct json *json, const struct command *command)
{
    json_open(json, NULL, '{');
    json_string(json, "name", command->name);
    json_string(json, "link", command->link ?: "");
    json_string(json, "operands", command->operands);
    json_string(json, "summary", command->summary);
    json_string(json, "examples", command->examples);
    json_open(json, "options", '[');
    struct option_list options = {0};
    command_options(command, &options);
    const char **headings = command_group_options(command, &options);
    for (size_t i = 0; i < options.count; i++)
        write_option(json, &options.items[i], command->groups ? headings[i] : NULL);
    free(headings);
    vec_free(&options);
    json_close(json, ']');
    json_close(json, '}');
}

int main(void)
{
    struct json json = {.out = stdout};
    json_open(&json, NULL, '[');
    for (size_t i = 0; commands[i]; i++)
        write_command(&json, commands[i]);
    json_close(&json, ']');
    json_end_line(&json);
    return fflush(stdout) != 0;
}
