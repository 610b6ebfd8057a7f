#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/say.h"
#include "base/text.h"
#include "cli/command.h"

enum { EXIT_USAGE = 2 };

static const struct command *const commands[] = {&record_command, &mark_command, &dump_command,
                                                 &status_command, &stop_command, &report_command,
                                                 &export_command, &view_command, &doctor_command};

static void print_overview(FILE *out)
{
    fputs("Usage: rearview COMMAND [OPTIONS]\n\n"
          "A flight recorder: keeps the last seconds of what a program did, and says where the "
          "time went.\n\n"
          "Commands:\n",
          out);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        fprintf(out, "  %-8s %s\n", commands[i]->name, commands[i]->summary);
    fputs("\n'rearview COMMAND --help' gives a command's options; 'rearview --version' gives the "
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

static int dispatch(int argc, char **argv)
{
    if (argc < 2) {
        print_overview(stderr);
        return EXIT_USAGE;
    }
    bool wants_help = strcmp(argv[1], "help") == 0 || strcmp(argv[1], "--help") == 0 ||
                      strcmp(argv[1], "-h") == 0;
    const char *name = wants_help && argc > 2 ? argv[2] : argv[1];
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (strcmp(name, commands[i]->name) == 0)
            return wants_help ? run(commands[i], 2, (char *[]){argv[2], "--help", NULL})
                              : run(commands[i], argc - 1, argv + 1);
    if (wants_help) {
        print_overview(stdout);
    } else if (strcmp(name, "--version") == 0) {
        puts("rearview " REARVIEW_VERSION);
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
