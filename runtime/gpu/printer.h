/* Prints a context's batches as the text, CSV or JSON of Mesa 25.0.7's u_trace. */
#pragma once

#include "gpu/fields.h"
#include "gpu/output.h"

struct gpu_printer {
    struct gpu_output *output; /* NULL if nothing is printed. The rest may then not be called. */
    const struct gpu_layout *layout;
    uint32_t context_id;
    uint32_t frame, batch_number; /* The next, or the one being printed. */
    bool has_printed;
    struct gpu_text text;
    struct rearview_gpu_fields fields;
};

void gpu_printer_open(struct gpu_printer *printer, uint32_t context_id);
void gpu_printer_close(struct gpu_printer *printer);

/* `lost_count` is of all the events that have no time, whether or not they are among these. */
void gpu_print_batch(struct gpu_printer *printer, const struct gpu_timed *events, size_t count,
                     uint64_t lost_count, uint32_t frame, uint32_t batch_number);
void gpu_print_end_of_frame(struct gpu_printer *printer);
