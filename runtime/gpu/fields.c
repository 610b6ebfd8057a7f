#include "gpu/fields.h"

#include <stdlib.h>
#include <string.h>

void gpu_fields_clear(struct rearview_gpu_fields *fields)
{
    fields->count = fields->print = fields->slice_name = 0;
    gpu_text_clear(&fields->strings);
}

void gpu_fields_free(struct rearview_gpu_fields *fields)
{
    free(fields->items);
    gpu_text_free(&fields->strings);
}

/* Ends the string before, and returns the offset of the next. */
static size_t start_string(struct rearview_gpu_fields *fields)
{
    gpu_text_add(&fields->strings, "", 1);
    return fields->strings.size;
}

static size_t add_string(struct rearview_gpu_fields *fields, const char *string)
{
    size_t offset = start_string(fields);
    gpu_text_add_string(&fields->strings, string);
    return offset;
}

__attribute__((format(printf, 2, 0))) static size_t
add_formatted(struct rearview_gpu_fields *fields, const char *format, va_list arguments)
{
    size_t offset = start_string(fields);
    gpu_text_vprintf(&fields->strings, format, arguments);
    return offset;
}

/* The width in bits of the integer that a printf length modifier stands for, or 0. */
static unsigned integer_bits(const char *modifier, size_t length)
{
    static const struct {
        char text[3];
        unsigned char size;
    } modifiers[] = {{"", sizeof(int)},
                     {"l", sizeof(long)},
                     {"ll", sizeof(long long)},
                     {"h", sizeof(short)},
                     {"hh", 1},
                     {"z", sizeof(size_t)},
                     {"j", sizeof(intmax_t)},
                     {"t", sizeof(ptrdiff_t)}};
    for (size_t i = 0; length <= 2 && i < sizeof(modifiers) / sizeof(*modifiers); i++)
        if (!modifiers[i].text[length] && strncmp(modifiers[i].text, modifier, length) == 0)
            return 8 * modifiers[i].size;
    return 0;
}

/* Takes no argument unless it returns true. */
static bool take_number(struct gpu_field *field, const char *format, va_list *arguments)
{
    if (*format++ != '%')
        return false;
    format += strspn(format, "+- #.0123456789");
    size_t length = strlen(format);
    if (!length--)
        return false;
    char conversion = format[length];
    if (strchr("eEfFgG", conversion) && (!length || (length == 1 && *format == 'l'))) {
        field->kind = GPU_FIELD_DOUBLE;
        field->number = va_arg(*arguments, double);
        return true;
    }
    unsigned bits = strchr("diu", conversion) ? integer_bits(format, length) : 0;
    if (!bits)
        return false;
    uint64_t value = bits == 64 ? va_arg(*arguments, uint64_t) : va_arg(*arguments, unsigned);
    value <<= 64 - bits;
    field->kind = conversion == 'u' ? GPU_FIELD_UNSIGNED : GPU_FIELD_SIGNED;
    field->value =
        conversion == 'u' ? value >> (64 - bits) : (uint64_t)((int64_t)value >> (64 - bits));
    return true;
}

void rearview_gpu_field(struct rearview_gpu_fields *fields, const char *name, const char *format,
                        ...)
{
    if (fields->count == fields->capacity) {
        size_t capacity = 2 * fields->capacity + 16;
        struct gpu_field *items = reallocarray(fields->items, capacity, sizeof(*items));
        if (!items)
            return;
        fields->items = items;
        fields->capacity = capacity;
    }
    struct gpu_field *field = &fields->items[fields->count++];
    *field = (struct gpu_field){.name = add_string(fields, name)};
    va_list arguments;
    va_start(arguments, format);
    if (!fields->keeps_numbers || !take_number(field, format, &arguments))
        field->text = add_formatted(fields, format, arguments);
    va_end(arguments);
}

void rearview_gpu_print(struct rearview_gpu_fields *fields, const char *format, ...)
{
    if (fields->keeps_numbers)
        return;
    va_list arguments;
    va_start(arguments, format);
    fields->print = add_formatted(fields, format, arguments);
    va_end(arguments);
}

void rearview_gpu_name_slice(struct rearview_gpu_fields *fields, const char *name)
{
    if (name && *name)
        fields->slice_name = add_string(fields, name);
}
