/* The page's HTML file: the viewer, around blocks of data. A block is deflated and in base64, so no
 * name in a recording can ever be taken for markup. The caller checks `out` for errors. */
#pragma once

#include <stdio.h>

void document_begin(FILE *out);

/* The page finds it by the id NAME-NUMBER. */
void document_add_block(FILE *out, const char *name, size_t number, const void *bytes, size_t size);

void document_end(FILE *out);
