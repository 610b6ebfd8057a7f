/* Recognises a program's text after it has been copied onto other memory at the same address, as
 * loaders of huge pages do. The file's other segments are still mapped beside it. */
#pragma once

#include "code/process/process_code.h"

/* If the memory stands where a file's code belongs, gives that file's module, which the cache
 * holds, and rewrites the mapping as one of that file. Otherwise gives NULL. It reads /proc. */
struct module *remapped_text_find(const struct code_request *request, struct root_folder *root,
                                  struct mapped_file *mapping);
