/* Joins each function with the fragments that were split off it, and finds where it begins and
 * where it can end. */
#pragma once

#include "source/calls/x86_64/listing.h"

/* Sets `head` and `next`. A head gets the verdict for all its pieces, and if that is
 * VERDICT_TRACED, they get MARK_ENTRY and MARK_EXIT. */
void bodies_find(struct listing *listing);
