#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/say.h"
#include "base/text.h"
#include "cli/commands.h"

enum { EXIT_USAGE = 2 };

static void print_overview(FILE *out)
{
    fputs("Usage: rearview COMMAND [OPTIONS]\n\n"
          "A flight recorder: keeps the last seconds of what a program did, and says where the "
          "time went.\n\n"
          "Commands:\n",
          out);
    for (size_t i = 0; commands[i]; i++)
        fprintf(out, "  %-12s %s\n", commands[i]->name, commands[i]->summary);
    fputs("\nExamples:\n"
          "  rearview record -- ./server --port 8080\n"
          "  rearview record -p redis-server --on-slow processCommand=20ms\n"
          "  rearview view rearview.rv\n"
          "\n'rearview COMMAND --help' gives a command's options; 'rearview --version' gives the "
          "version.\n",
          out);
}

static int run(const struct command *command, int argc, char **argv)
{
    struct error err;
    int status = command_run(command, argc, argv, &err);
    if (status >= 0)
        return status;
    if (err.usage)
        say_error("%s (see rearview %s --help)", err.text, command->name);
    else
        say_error("%s", err.text);
    return err.usage ? EXIT_USAGE : EXIT_FAILURE;
}

/* How many of the words its name takes: one, two, or none if it is not that command. */
static int words_naming(const struct command *command, char **words)
{
    size_t first = strcspn(command->name, " ");
    if (!words[0] || strncmp(words[0], command->name, first) != 0 || words[0][first])
        return 0;
    if (!command->name[first])
        return 1;
    return words[1] && strcmp(words[1], command->name + first + 1) == 0 ? 2 : 0;
}

static int dispatch(int argc, char **argv)
{
    for (size_t i = 0; argc && commands[i]; i++)
        if (commands[i]->link && strcmp(path_base(argv[0]), commands[i]->link) == 0)
            return run(commands[i], argc, argv);
    if (argc < 2) {
        print_overview(stderr);
        return EXIT_USAGE;
    }
    bool wants_help = strcmp(argv[1], "help") == 0 || strcmp(argv[1], "--help") == 0 ||
                      strcmp(argv[1], "-h") == 0;
    const char *name = wants_help && argc > 2 ? argv[2] : argv[1];
    for (size_t i = 0; commands[i]; i++) {
        int words = words_naming(commands[i], argv + 1 + wants_help);
        if (words)
            return wants_help ? run(commands[i], 2, (char *[]){argv[2], "--help", NULL})
                              : run(commands[i], argc - words, argv + words);
    }
    bool is_family = strcmp(name, "i915") == 0;
    wants_help |= is_family && argc > 2 && (!strcmp(argv[2], "--help") || !strcmp(argv[2], "-h"));
    if (wants_help) {
        print_overview(stdout);
    } else if (strcmp(name, "--version") == 0) {
        puts("rearview " REARVIEW_VERSION);
    } else if (is_family) {
        say("i915 is followed by record, control or read (see rearview --help)");
        return EXIT_USAGE;
    } else {
        say_error("unknown command '%s' (see rearview --help)", name);
        return EXIT_USAGE;
    }
    return EXIT_SUCCESS;
}

/* Were one closed, some file of ours would take its number and get our messages. A stand-in that
 * cannot be used, and that exec closes, keeps it closed in every other way. */
static void occupy_standard_descriptors(void)
{
    int fd;
    do {
        fd = open("/", O_PATH | O_CLOEXEC);
    } while (fd >= 0 && fd <= STDERR_FILENO);
    close(fd);
}

int main(int argc, char **argv)
{
    occupy_standard_descriptors();
    text_init();
    int status = dispatch(argc, argv);
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    say_error("cannot write to stdout: %m");
    return EXIT_FAILURE;
}
