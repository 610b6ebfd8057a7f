#include <expat.h>

#include "base/text.h"
#include "base/units.h"
#include "source/i915/metrics.h"

#define MAX_FILE_SIZE (64 * MIB)
#define MAX_SETS 8192
#define MAX_DEPTH 16

struct parse {
    XML_Parser parser;
    struct oa_sets *sets;
    unsigned depth;
    const char *fault;
};

static char *attribute(const char **attributes, const char *name)
{
    for (; *attributes; attributes += 2)
        if (strcmp(*attributes, name) == 0)
            return (char *)attributes[1];
    return NULL;
}

/* Each returns what is wrong, or NULL. */
static const char *add_set(struct oa_sets *sets, const char **attributes)
{
    const char *symbol = attribute(attributes, "symbol_name");
    const char *uuid = attribute(attributes, "hw_config_guid");
    if (!symbol || !uuid)
        return "a set has no symbol_name or no hw_config_guid";
    if (strlen(uuid) != 36 || uuid[strspn(uuid, "0123456789abcdefABCDEF-")])
        return "a set's hw_config_guid is not a GUID";
    if (sets->count == MAX_SETS)
        return "there are more than 8,192 sets";
    vec_push(sets, (struct oa_set){
                       .symbol = text_printable(symbol),
                       .name = text_printable(attribute(attributes, "name") ?: symbol),
                       .uuid = must_strdup(uuid),
                       .is_media = strstr(attribute(attributes, "oa_format") ?: "", "MPEC"),
                   });
    return NULL;
}

static const char *add_counter(struct oa_set *set, const char **attributes)
{
    struct oa_counter counter = {
        .symbol = attribute(attributes, "symbol_name"),
        .units = attribute(attributes, "units"),
        .type = attribute(attributes, "data_type"),
        .equation = attribute(attributes, "equation"),
        .availability = attribute(attributes, "availability"),
        .name = attribute(attributes, "name"),
        .description = attribute(attributes, "description"),
    };
    if (set->counters.count == OA_MAX_COUNTERS)
        return "a set has more than 1,024 counters";
    return oa_set_add(set, counter) ? NULL
                                    : "a counter's symbol_name is not a word of 1 to 63 letters";
}

static const char *add_list(struct oa_set *set, const char **attributes)
{
    static const char *const types[OA_REGISTER_KINDS] = {"NOA", "OA", "FLEX"};
    for (enum oa_register_kind kind = 0; kind < OA_REGISTER_KINDS; kind++) {
        if (strcmp(attribute(attributes, "type") ?: "", types[kind]) == 0) {
            char *availability = must_strdup(attribute(attributes, "availability") ?: "");
            vec_push(&set->registers,
                     (struct oa_register_list){.kind = kind, .availability = availability});
            return NULL;
        }
    }
    return "a register_config's type is not NOA, OA or FLEX";
}

static const char *add_register(struct oa_set *set, const char **attributes)
{
    static const char *const names[] = {"address", "value"};
    if (!set->registers.count)
        return "a register is outside any register_config";
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        char *text = attribute(attributes, names[i]) ?: "", *end;
        uint64_t word = strtoull(text, &end, 0);
        if (end == text || *end || word > UINT32_MAX)
            return "a register's address or value is not a 32-bit number";
        vec_push(&vec_last(&set->registers)->words, (uint32_t)word);
    }
    return NULL;
}

static void refuse(struct parse *parse, const char *fault)
{
    if (fault && !parse->fault) {
        parse->fault = fault;
        XML_StopParser(parse->parser, XML_FALSE);
    }
}

static void begin_element(void *context, const char *name, const char **attributes)
{
    static const struct {
        const char *name;
        const char *(*add)(struct oa_set *set, const char **attributes);
    } parts[] = {
        {"counter", add_counter}, {"register_config", add_list}, {"register", add_register}};
    struct parse *parse = context;
    if (++parse->depth > MAX_DEPTH)
        refuse(parse, "elements are nested more than 16 deep");
    if (strcmp(name, "set") == 0)
        refuse(parse, add_set(parse->sets, attributes));
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (parse->sets->count && strcmp(name, parts[i].name) == 0)
            refuse(parse, parts[i].add(vec_last(parse->sets), attributes));
}

static void end_element(void *context, const char *name)
{
    (void)name;
    ((struct parse *)context)->depth--;
}

/* Only there can entities be defined, which make a small file large. */
static void begin_doctype(void *context, const char *name, const char *system_id,
                          const char *public_id, int has_subset)
{
    (void)name, (void)system_id, (void)public_id, (void)has_subset;
    refuse(context, "it has a DOCTYPE");
}

static int by_symbol(const void *a, const void *b)
{
    return strcmp(((const struct oa_counter *)a)->symbol, ((const struct oa_counter *)b)->symbol);
}

int oa_sets_parse(struct oa_sets *sets, FILE *file, const char *name, struct error *err)
{
    struct parse parse = {.parser = XML_ParserCreate(NULL), .sets = sets};
    if (!parse.parser)
        return error_set(err, "cannot read %s: out of memory", name);
    XML_SetUserData(parse.parser, &parse);
    XML_SetElementHandler(parse.parser, begin_element, end_element);
    XML_SetStartDoctypeDeclHandler(parse.parser, begin_doctype);
    char *block = must_calloc(1, MIB);
    for (size_t total = 0, size = 1; size && !parse.fault;) {
        total += size = fread(block, 1, MIB, file);
        if (total > MAX_FILE_SIZE)
            parse.fault = "it is larger than 64 MiB";
        else if (XML_Parse(parse.parser, block, (int)size, !size) != XML_STATUS_OK)
            parse.fault = parse.fault ?: XML_ErrorString(XML_GetErrorCode(parse.parser));
    }
    unsigned long line = XML_GetCurrentLineNumber(parse.parser);
    free(block);
    XML_ParserFree(parse.parser);
    vec_each (set, sets)
        vec_sort(&set->counters, by_symbol);
    if (!parse.fault && sets->count)
        return 0;
    return error_set(err, "%s is not a file of Intel's metric sets: %s (line %lu); get it again",
                     name, parse.fault ?: "it has no sets", line);
}
