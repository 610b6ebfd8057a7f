/* Writes lanes in the form that page/src/data/recording.ts reads. It is private to one build, since
 * each page carries its own reader.
 *
 * A lane becomes a row for each depth. The tables, in JSON, list the rows and all names. The
 * columns are varints: two for the stacks that the items use, and then one for each field of all
 * the rows' items. Like numbers are thus neighbours, which compress well. */
#pragma once

#include "base/buffer.h"
#include "export/html/lanes.h"

/* It reorders the lanes' items. */
void columns_write(struct lanes *lanes, const struct catalog *catalog, FILE *tables,
                   struct buffer *columns);
