/* The framing of an .rv file: a header, and then records that each have their own checksum. The
 * reader skips damaged bytes, and goes on at the next good record. */
#pragma once

#include <stdio.h>

#include "base/buffer.h"
#include "base/cursor.h"
#include "event/info.h"
#include "event/quota.h"
#include "store/format.h"

void record_put_file_header(struct buffer *out);
void record_put(struct buffer *out, enum rv_record type, const void *payload, size_t size);
void record_put_info(struct buffer *out, const struct recording_info *info);
void record_put_horizon(struct buffer *out, uint64_t time_ns);

/* What record_put_info() puts in its record. The caller frees it. */
struct buffer record_info_payload(const struct recording_info *info);

/* Later values replace earlier ones. Text is made valid UTF-8. */
void record_get_info(struct cursor payload, struct recording_info *info);

/* Reads the description with which an .rv file begins. False for any other file. */
bool record_read_first_info(const char *path, struct recording_info *info);

/* Unpacks the end of a payload into `plain`. False if it is malformed, larger than `limit`, or past
 * the quota. */
bool record_unpack(struct cursor packed, size_t limit, struct buffer *plain, struct quota *quota);

/* Takes the descriptor, which may be -1, and reads past the header. NULL if it is no .rv file. */
FILE *record_open(int fd);

/* Reads forward only, so a pipe will do. */
struct record_reader {
    FILE *file;
    struct quota *quota;    /* Earns what is read. Once it is exceeded, the file ends. */
    uint64_t damaged_bytes; /* Passed over on the way to the next good record. */
    struct buffer payload;
};

/* False at the end. The payload lasts until the next call. */
bool record_next(struct record_reader *reader, uint32_t *type, struct cursor *payload);
