/* Reads librearview's rings: zones, counters and GPU work go into blocks, slow zones and frames set
 * off their triggers, and markers and snapshots go to the recorder. */
#pragma once

#include "source/inprocess/ring_reader.h"

extern const struct ring_reader tracepoint_reader;
