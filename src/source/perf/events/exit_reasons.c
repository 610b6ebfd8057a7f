#include "source/perf/events/exit_reasons.h"

#include <inttypes.h>
#include <stdio.h>

#define TABLE_START "__print_symbolic("
#define KVM_ISA_VMX 1

struct reason {
    uint32_t number;
    char *name;
};

struct table {
    char field[64];
    uint64_t mask;
    VEC(struct reason) reasons;
};

/* On x86, Intel's and AMD's. On Arm, the kinds of exception and the classes of trap. */
struct exit_reasons {
    struct table tables[2];
};

/* Entries look like { 0x040 + 14, "PF excp" }. */
static bool parse_entry(const char **text, struct table *table)
{
    const char *at = *text + strspn(*text, ", ");
    if (*at != '{')
        return false;
    uint64_t number = 0;
    do {
        char *end;
        number += strtoull(at + 1 + strspn(at + 1, " ("), &end, 0);
        at = end + strspn(end, "uUlL) ");
    } while (*at == '+');
    size_t size = strcspn(at, "}");
    char name[64];
    if (!at[size])
        return false;
    char *rest = must_format("%.*s", (int)size, at);
    if (sscanf(rest, ", \"%63[^\"]", name) == 1)
        vec_push(&table->reasons, (struct reason){(uint32_t)number, must_strdup(name)});
    free(rest);
    *text = at + size + 1;
    return true;
}

/* The text goes on like: REC->exit_reason & 0xffff, { 0, "EXCEPTION_NMI" }, ... */
static void parse_table(const char *at, struct table *table)
{
    int used = 0;
    if (sscanf(at, " REC->%63[a-z_0-9] %n", table->field, &used) != 1)
        return;
    at += used;
    table->mask = *at == '&' ? strtoull(at + 1, NULL, 0) : UINT32_MAX;
    for (at += strcspn(at, ","); parse_entry(&at, table);)
        continue;
}

struct exit_reasons *exit_reasons_parse(const char *print_format)
{
    const char *at = strstr(print_format, TABLE_START);
    if (!at)
        return NULL;
    struct exit_reasons *reasons = must_calloc(1, sizeof *reasons);
    for (size_t i = 0; at && i < COUNT_OF(reasons->tables); i++, at = strstr(at, TABLE_START)) {
        at += strlen(TABLE_START);
        parse_table(at, &reasons->tables[i]);
    }
    return reasons;
}

void exit_reasons_free(struct exit_reasons *reasons)
{
    for (size_t i = 0; reasons && i < COUNT_OF(reasons->tables); i++) {
        vec_each (reason, &reasons->tables[i].reasons)
            free(reason->name);
        vec_free(&reasons->tables[i].reasons);
    }
    free(reasons);
}

static const char *name_in(const struct table *table, uint64_t number)
{
    vec_each (reason, &table->reasons)
        if (reason->number == (uint32_t)(number & table->mask))
            return reason->name;
    return NULL;
}

bool exit_reasons_write(const struct exit_reasons *reasons, const struct tracepoint *tracepoint,
                        struct cursor raw, struct buffer *texts)
{
    uint64_t isa, number;
    bool is_amd = tracepoint_number(tracepoint, "isa", raw, &isa) && isa != KVM_ISA_VMX;
    const struct table *table = &reasons->tables[is_amd], *traps = &reasons->tables[1];
    if (!tracepoint_number(tracepoint, table->field, raw, &number))
        return false;
    const char *name = name_in(table, number);
    if (name && strcmp(name, "TRAP") == 0 &&
        tracepoint_number(tracepoint, traps->field, raw, &number))
        name = name_in(traps, number);
    char hex[24];
    snprintf(hex, sizeof hex, "0x%" PRIx64, number);
    buffer_string(texts, name ?: hex);
    return true;
}
