#include "gpu/printer.h"

#include <inttypes.h>

#include "gpu/settings.h"

#define JSON_END_OF_FRAME "]\n}\n"
#define JSON_END "\n]"

struct gpu_layout {
    const char *opening, *ending, *start_of_batch, *between_events;
    void (*event)(struct gpu_printer *printer, const struct gpu_timed *event, int64_t delta_ns);

    /* The rest are optional. The last two write to the output, whose lock is held. */
    void (*end_of_batch)(struct gpu_text *text, uint64_t elapsed_ns, uint64_t lost_count);
    void (*before_batch)(struct gpu_printer *printer);
    void (*end_of_frame)(struct gpu_printer *printer);
};

static const struct rearview_gpu_fields *describe(struct gpu_printer *printer,
                                                  const struct gpu_timed *event)
{
    gpu_fields_clear(&printer->fields);
    gpu_fields_describe(&printer->fields, event);
    return &printer->fields;
}

static void text_event(struct gpu_printer *printer, const struct gpu_timed *event, int64_t delta_ns)
{
    struct gpu_text *text = &printer->text;
    gpu_text_add_number(text, event->time_ns, 16);
    gpu_text_printf(text, " %+9" PRId64 ": ", delta_ns);
    gpu_text_add_plain(text, event->tracepoint->name);
    if (event->tracepoint->describe)
        gpu_text_add_string(text, ": ");
    const struct rearview_gpu_fields *fields = describe(printer, event);
    gpu_text_add_plain(text, gpu_fields_string(fields, fields->print));
    for (size_t i = 0; !fields->print && i < fields->count; i++) {
        gpu_text_add_plain(text, gpu_fields_string(fields, fields->items[i].name));
        gpu_text_add_string(text, "=");
        gpu_text_add_plain(text, gpu_fields_string(fields, fields->items[i].text));
        gpu_text_add_string(text, ", ");
    }
    gpu_text_add_string(text, "\n");
}

static void text_end_of_batch(struct gpu_text *text, uint64_t elapsed_ns, uint64_t lost_count)
{
    if (lost_count)
        gpu_text_printf(text, "LOST: %" PRIu64 "\n", lost_count);
    gpu_text_printf(text, "ELAPSED: %" PRIu64 " ns\n", elapsed_ns);
}

static void text_end_of_frame(struct gpu_printer *printer)
{
    gpu_text_printf(&printer->output->pending, "END OF FRAME %" PRIu32 "\n", printer->frame);
}

static void csv_event(struct gpu_printer *printer, const struct gpu_timed *event, int64_t delta_ns)
{
    (void)delta_ns;
    gpu_text_printf(&printer->text, "%" PRIu32 ",%" PRIu32 ",%" PRIu64 ",", printer->frame,
                    printer->batch_number, event->time_ns);
    gpu_text_add_csv(&printer->text, event->tracepoint->name);
    gpu_text_add_string(&printer->text, ",\n");
}

static void json_event(struct gpu_printer *printer, const struct gpu_timed *event, int64_t delta_ns)
{
    (void)delta_ns;
    struct gpu_text *text = &printer->text;
    gpu_text_add_string(text, "{\n\"event\": ");
    gpu_text_add_json(text, event->tracepoint->name);
    gpu_text_add_string(text, ",\n\"time_ns\": \"");
    gpu_text_add_number(text, event->time_ns, 16);
    gpu_text_add_string(text, "\",\n\"params\": {");
    const struct rearview_gpu_fields *fields = describe(printer, event);
    if (fields->print) {
        gpu_text_add_string(text, "\"unstructured\": ");
        gpu_text_add_json(text, gpu_fields_string(fields, fields->print));
    }
    for (size_t i = 0; !fields->print && i < fields->count; i++) {
        gpu_text_add_string(text, i ? ", " : "");
        gpu_text_add_json(text, gpu_fields_string(fields, fields->items[i].name));
        gpu_text_add_string(text, ": ");
        gpu_text_add_json(text, gpu_fields_string(fields, fields->items[i].text));
    }
    gpu_text_add_string(text, "}\n}\n");
}

static void json_end_of_batch(struct gpu_text *text, uint64_t elapsed_ns, uint64_t lost_count)
{
    gpu_text_add_string(text, "],\n");
    if (lost_count)
        gpu_text_printf(text, "\"lost\": %" PRIu64 ",\n", lost_count);
    gpu_text_printf(text, "\"duration_ns\": %" PRIu64 "\n}\n", elapsed_ns);
}

static void json_close_frame(struct gpu_output *output)
{
    if (output->is_in_frame)
        gpu_text_add_string(&output->pending, JSON_END_OF_FRAME);
    output->is_in_frame = false;
    output->ending = JSON_END;
}

/* A frame that another context interrupts goes on in a second object. */
static void json_before_batch(struct gpu_printer *printer)
{
    struct gpu_output *output = printer->output;
    if (output->is_in_frame && output->context_id == printer->context_id &&
        output->frame == printer->frame) {
        gpu_text_add_string(&output->pending, ",\n");
        return;
    }
    json_close_frame(output);
    gpu_text_add_string(&output->pending, output->has_frames ? ",\n{\n" : "{\n");
    if (printer->context_id)
        gpu_text_printf(&output->pending, "\"ctx\": %" PRIu32 ",\n", printer->context_id);
    gpu_text_printf(&output->pending, "\"frame\": %" PRIu32 ",\n\"batches\": [\n", printer->frame);
    output->has_frames = output->is_in_frame = true;
    output->context_id = printer->context_id;
    output->frame = printer->frame;
    output->ending = JSON_END_OF_FRAME JSON_END;
}

static void json_end_of_frame(struct gpu_printer *printer)
{
    if (printer->output->context_id == printer->context_id)
        json_close_frame(printer->output);
}

static const struct gpu_layout layouts[] = {
    [GPU_FORMAT_TEXT] = {"", "", "+----- NS -----+ +-- Δ --+  +----- MSG -----\n", "", text_event,
                         text_end_of_batch, NULL, text_end_of_frame},
    [GPU_FORMAT_CSV] = {"frame,batch,time_ns,event,\n", "\n", "", "", csv_event, NULL, NULL, NULL},
    [GPU_FORMAT_JSON] = {"[\n", JSON_END, "{\n\"events\": [\n", ",\n", json_event,
                         json_end_of_batch, json_before_batch, json_end_of_frame},
};

void gpu_printer_open(struct gpu_printer *printer, uint32_t context_id)
{
    enum gpu_format format = gpu_settings()->format;
    *printer = (struct gpu_printer){.layout = &layouts[format], .context_id = context_id};
    if (format != GPU_FORMAT_NONE)
        printer->output =
            gpu_output_open(context_id, printer->layout->opening, printer->layout->ending);
}

void gpu_printer_close(struct gpu_printer *printer)
{
    /* As u_trace does, even if that frame is empty. */
    if (printer->has_printed)
        gpu_print_end_of_frame(printer);
    gpu_output_close(printer->output);
    gpu_text_free(&printer->text);
    gpu_fields_free(&printer->fields);
}

static void format_batch(struct gpu_printer *printer, const struct gpu_timed *events, size_t count,
                         uint64_t lost_count)
{
    const struct gpu_layout *layout = printer->layout;
    gpu_text_clear(&printer->text);
    gpu_text_add_string(&printer->text, layout->start_of_batch);
    uint64_t first_ns = 0, last_ns = 0;
    for (const struct gpu_timed *event = events; event < events + count; event++) {
        if (event->time_ns == REARVIEW_GPU_LOST_TIMESTAMP)
            continue;
        if (first_ns)
            gpu_text_add_string(&printer->text, layout->between_events);
        else
            first_ns = last_ns = event->time_ns;
        layout->event(printer, event, (int64_t)(event->time_ns - last_ns));
        last_ns = event->time_ns;
    }
    if (layout->end_of_batch)
        layout->end_of_batch(&printer->text, last_ns > first_ns ? last_ns - first_ns : 0,
                             lost_count);
}

void gpu_print_batch(struct gpu_printer *printer, const struct gpu_timed *events, size_t count,
                     uint64_t lost_count, uint32_t frame, uint32_t batch_number)
{
    printer->frame = frame;
    printer->batch_number = batch_number;
    printer->has_printed = true;
    format_batch(printer, events, count, lost_count);
    if (printer->text.is_cut)
        return;
    gpu_outputs_lock();
    if (printer->layout->before_batch)
        printer->layout->before_batch(printer);
    gpu_text_add(&printer->output->pending, printer->text.bytes, printer->text.size);
    /* At once: the next batch may be the one that hangs the GPU. */
    gpu_output_write(printer->output);
    gpu_outputs_unlock();
}

void gpu_print_end_of_frame(struct gpu_printer *printer)
{
    gpu_outputs_lock();
    if (printer->layout->end_of_frame)
        printer->layout->end_of_frame(printer);
    gpu_output_write(printer->output);
    gpu_outputs_unlock();
    printer->frame++;
}
