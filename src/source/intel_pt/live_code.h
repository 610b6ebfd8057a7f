/* Copies into a capture the code that is in no file, as it is now. */
#pragma once

#include "source/intel_pt/capture.h"

/* Whether this process may read the kernel's code, and learn where its functions are. */
bool live_code_has_kernel(void);

/* The kernel patches itself, so no file has the bytes that ran. `kernel` gives its symbols. */
void live_code_add_kernel(struct pt_capture *capture, struct module *kernel);

/* Fills in the binaries of generated code, if their processes live. */
void live_code_add_generated(struct pt_capture *capture);
