#include "cli/reading.h"

#include <sys/stat.h>

#include "base/progress.h"
#include "base/say.h"

struct input *reading_open(const char *path, bool rereadable, const char *symfs, struct error *err)
{
    struct stat status;
    if (symfs && (stat(symfs, &status) < 0 || !S_ISDIR(status.st_mode))) {
        error_fill(err, true, "--symfs takes a folder, and '%s' is not one", symfs);
        return NULL;
    }
    progress_enable();
    struct input *input = input_open(path, rereadable, err);
    if (input)
        input->symfs = symfs;
    return input;
}

void reading_finish(struct input *input)
{
    vec_each (warning, &input->warnings)
        say("warning: %s", *warning);
    input_close(input);
}
