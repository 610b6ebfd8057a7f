/* The records of an i915 perf stream, and those that IGT's recordings add. The kernel's stream, a
 * file and a block of an .rv file are all sequences of them. */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"

enum oa_record_type {
    OA_RECORD_SAMPLE = 1,
    OA_RECORD_REPORT_LOST = 2,
    OA_RECORD_BUFFER_LOST = 3,
    OA_RECORD_VERSION = 0x10000,
    OA_RECORD_DEVICE = 0x10001,
    OA_RECORD_TOPOLOGY = 0x10002,
    OA_RECORD_CORRELATION = 0x10003,
    OA_RECORD_CONTEXT = 0x20000, /* Ours, and only in blocks. */
};

#define OA_HEADER_SIZE 8
#define OA_CORRELATION_SIZE 24
#define OA_FILE_VERSION 1

/* The header of the version record, with which every file begins; and that of the xe driver's. */
#define OA_FILE_MAGIC "\0\0\1\0\0\0\x10\0"
#define OA_XE_FILE_MAGIC "\4\0\0\0\0\0\x10\0"

struct oa_record {
    uint32_t type;
    struct cursor payload;
};

/* Appends one, padded to a multiple of 8 bytes. */
void oa_record_put(struct buffer *out, enum oa_record_type type, const void *payload, size_t size);

/* Reads records from memory or from a file. For memory, set `left` and leave the rest zero. */
struct oa_reader {
    struct cursor left;
    bool is_damaged; /* A record's size is impossible, so the next cannot be found. */

    uint8_t *buffer; /* The rest is for a file. */
    int fd, error;
    uint64_t offset, end;
};

/* Reads with pread() up to `end`, so readers may share the descriptor. */
struct oa_reader oa_reader_of_file(int fd, uint64_t end);
void oa_reader_free(struct oa_reader *reader);

/* The payload lasts until the next call. After false, `left` holds what was not a whole record. */
bool oa_reader_next(struct oa_reader *reader, struct oa_record *record);
