#include "export/html/document.h"

#include <libdeflate.h>
#include <stdint.h>

#include "base/alloc.h"
#include "page_code.h"

#define COMPRESSION_LEVEL 6

void document_begin(FILE *out)
{
    fputs(PAGE_HEAD, out);
}

static void put_base64(FILE *out, const uint8_t *bytes, size_t size)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (size_t at = 0; at < size; at += 3) {
        uint32_t bits = 0;
        for (size_t i = 0; i < 3; i++)
            bits = bits << 8 | (at + i < size ? bytes[at + i] : 0);
        for (size_t i = 0; i < 4; i++)
            putc_unlocked(at + i <= size ? digits[bits >> (18 - 6 * i) & 63] : '=', out);
    }
}

void document_add_block(FILE *out, const char *name, size_t number, const void *bytes, size_t size)
{
    struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(COMPRESSION_LEVEL);
    if (!compressor)
        abort();
    size_t capacity = libdeflate_zlib_compress_bound(compressor, size);
    uint8_t *packed = must_calloc(capacity, 1);
    fprintf(out, "<script type=\"application/octet-stream\" id=\"%s-%zu\">", name, number);
    put_base64(out, packed,
               libdeflate_zlib_compress(compressor, bytes ?: "", size, packed, capacity));
    fputs("</script>\n", out);
    free(packed);
    libdeflate_free_compressor(compressor);
}

void document_end(FILE *out)
{
    fputs(PAGE_TAIL, out);
}
