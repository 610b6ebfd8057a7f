/* Reads the rings of traced calls. A ring overwrites its oldest events, and costs the recorder
 * nothing until a snapshot or the end of its thread. It is followed as it fills only with --stream,
 * and around a trigger. */
#pragma once

#include "source/inprocess/ring_reader.h"

extern const struct ring_reader call_ring_reader;
