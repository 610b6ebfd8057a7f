/* The parsers, each behind a function that takes any bytes. libfuzzer.c and replay.c drive them,
 * and tests/e2e/harness/seeds.py makes their first inputs. A fault ends the process. */
#pragma once

#include <stdio.h>
#include <stdlib.h>

#include "base/buffer.h"
#include "base/cursor.h"

typedef void fuzz_function(struct cursor input);

/* Prepares the process. For an unknown name, it lists the known ones and exits. */
fuzz_function *fuzz_choose(const char *name);

fuzz_function fuzz_kallsyms, fuzz_recording, fuzz_unsealed, fuzz_bundle;
fuzz_function fuzz_metrics, fuzz_equations, fuzz_perf_map, fuzz_jitdump, fuzz_pclntab;
fuzz_function fuzz_channel, fuzz_control, fuzz_fifo, fuzz_gdb_remote, fuzz_rings;
fuzz_function fuzz_points, fuzz_python, fuzz_hotspot, fuzz_v8, fuzz_goroutines, fuzz_timer_samples;

#define require(condition) \
    ((condition)           \
         ? (void)0         \
         : (fprintf(stderr, "%s:%d: not so: %s\n", __FILE__, __LINE__, #condition), abort()))

/* An input of several parts has this between them. */
#define PART_SEPARATOR "\xfe\xfe--"
struct cursor take_part(struct cursor *input);

/* In a folder that is the process's own. The path lasts until the next call. */
const char *scratch_path(const char *name);
const char *scratch_file(const char *name, struct cursor bytes);

/* A file with no name that holds the bytes. It lasts until the next call. */
int memory_file(struct cursor bytes);

/* Takes output and keeps none. The second insists on UTF-8 with no control codes but white space.
 */
FILE *binary_sink(void);
FILE *text_sink(void);

/* Takes a recording through the report or the export that `choice` stands for. */
void read_recording(struct cursor bytes, uint8_t choice);

/* Appends the size and a zstd frame that stores the bytes as they are. */
void put_stored(struct buffer *out, struct cursor bytes);
