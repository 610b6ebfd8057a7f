#include "source/intel_pt/capture.h"

uint64_t tsc_to_perf_ns(struct tsc_conversion conversion, uint64_t tsc)
{
    unsigned shift = conversion.shift & 63;
    uint64_t rest = tsc & ((UINT64_C(1) << shift) - 1);
    return conversion.zero + (tsc >> shift) * conversion.mult + (rest * conversion.mult >> shift);
}

void pt_capture_switch(struct pt_capture *capture, struct pt_switch change, bool is_out,
                       bool is_first)
{
    if (is_out && is_first)
        vec_push(&capture->switches, (struct pt_switch){0, change.cpu, change.pid, change.tid});
    if (is_out)
        change.pid = change.tid = 0;
    vec_push(&capture->switches, change);
}

uint32_t pt_capture_binary(struct pt_capture *capture, struct module *module)
{
    vec_each (binary, &capture->binaries)
        if (binary->module == module)
            return (uint32_t)(binary - capture->binaries.items);
    vec_push(&capture->binaries, (struct pt_binary){.module = module_retain(module)});
    return (uint32_t)capture->binaries.count - 1;
}

void pt_binary_add_code(struct pt_binary *binary, uint64_t address, const void *bytes, size_t size)
{
    binary->is_loaded = true;
    if (size)
        vec_push(&binary->code,
                 (struct pt_code){address, size, memcpy(must_calloc(size, 1), bytes, size)});
}

void pt_binary_load(struct pt_binary *binary)
{
    const struct module *module = binary->module;
    if (binary->is_loaded)
        return;
    binary->is_loaded = true;
    /* Segments of a damaged file may overlap, or claim more than there is. */
    uint64_t left = (uint64_t)module->file_size;
    vec_each (segment, &module->segments) {
        struct pt_code code = {segment->address, MIN(segment->size, left), NULL};
        code.bytes = must_calloc(code.size + 1, 1);
        code.size = module_read_code(module, code.address, code.bytes, code.size);
        left -= code.size;
        if (code.size)
            vec_push(&binary->code, code);
        else
            free(code.bytes);
    }
}

void pt_capture_free(struct pt_capture *capture)
{
    vec_each (binary, &capture->binaries) {
        vec_each (code, &binary->code)
            free(code->bytes);
        vec_free(&binary->code);
        module_release(binary->module);
    }
    vec_free(&capture->binaries);
    vec_free(&capture->mappings);
    vec_free(&capture->switches);
    vec_free(&capture->traces);
    clock_map_free(&capture->clock);
    *capture = (struct pt_capture){0};
}
