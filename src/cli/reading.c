#include "cli/reading.h"

#include "base/say.h"

void reading_finish(struct input *input)
{
    vec_each (warning, &input->warnings)
        say("warning: %s", *warning);
    input_close(input);
}
