#include "gdb_remote/requests.h"

#include <json-c/json.h>
#include <stddef.h>

#define MAX_DEPTH 8
#define MAX_JSON_SIZE (1 << 20)

enum key_kind { KEY_NUMBER, KEY_FLAG, KEY_TEXT, KEY_TIDS };

#define FIELD(member) offsetof(struct trace_request, member)

static const struct key {
    const char *name;
    enum key_kind kind;
    size_t offset;
    bool is_old;
} keys[] = {
    {"tids", KEY_TIDS, FIELD(tids), false},
    {"iptTraceSize", KEY_NUMBER, FIELD(buffer_size), false},
    {"traceBufferSize", KEY_NUMBER, FIELD(buffer_size), true},
    {"threadBufferSize", KEY_NUMBER, FIELD(buffer_size), true},
    {"processBufferSizeLimit", KEY_NUMBER, FIELD(size_limit), false},
    {"psbPeriod", KEY_NUMBER, FIELD(psb_period), false},
    {"enableTsc", KEY_FLAG, FIELD(wants_tsc), false},
    {"perCpuTracing", KEY_FLAG, FIELD(is_per_core), false},
    {"perCoreTracing", KEY_FLAG, FIELD(is_per_core), true},
    {"disableCgroupTracing", KEY_FLAG, FIELD(is_unfiltered), false},
    {"kind", KEY_TEXT, FIELD(kind), false},
    {"tid", KEY_NUMBER, FIELD(tid), false},
    {"cpuId", KEY_NUMBER, FIELD(cpu), false},
    {"coreId", KEY_NUMBER, FIELD(cpu), true},
    {"offset", KEY_NUMBER, FIELD(offset), true},
    {"size", KEY_NUMBER, FIELD(size), true},
};

static bool is_count(struct json_object *value)
{
    return json_object_is_type(value, json_type_int) && json_object_get_int64(value) >= 0;
}

static bool read_tids(struct json_object *array, struct trace_request *request)
{
    request->has_tids = json_object_is_type(array, json_type_array);
    for (size_t i = 0; request->has_tids && i < json_object_array_length(array); i++) {
        struct json_object *tid = json_object_array_get_idx(array, i);
        if (!is_count(tid) || json_object_get_int64(tid) > INT32_MAX)
            return false;
        vec_push(&request->tids, json_object_get_int(tid));
    }
    return request->has_tids;
}

static int read_key(const struct key *key, struct json_object *value, struct trace_request *request,
                    struct error *err)
{
    static const char *const expected[] = {"a whole number that is not negative", "true or false",
                                           "a string", "a list of thread ids"};
    void *field = (char *)request + key->offset;
    if (key->kind == KEY_NUMBER && is_count(value))
        *(struct optional_number *)field =
            (struct optional_number){true, json_object_get_uint64(value)};
    else if (key->kind == KEY_FLAG && json_object_is_type(value, json_type_boolean))
        *(bool *)field = json_object_get_boolean(value);
    else if (key->kind == KEY_TEXT && json_object_is_type(value, json_type_string))
        *(char **)field = must_strdup(json_object_get_string(value));
    else if (key->kind != KEY_TIDS || !read_tids(value, request))
        return error_set(err, "Invalid request: \"%s\" must be %s", key->name, expected[key->kind]);
    request->has_old_names |= key->is_old;
    return 0;
}

static int read_object(struct json_object *object, struct trace_request *request, struct error *err)
{
    struct json_object *type = json_object_object_get(object, "type");
    if (!json_object_is_type(type, json_type_string))
        return error_set(err, "Invalid request: it must be a JSON object with a \"type\"");
    if (strcmp(json_object_get_string(type), TRACE_TYPE) != 0)
        return error_set(err, "Unsupported tracing type '%.64s'; there is only " TRACE_TYPE,
                         json_object_get_string(type));
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        struct json_object *value = json_object_object_get(object, keys[i].name);
        if (value && read_key(&keys[i], value, request, err) < 0)
            return -1;
    }
    return 0;
}

int trace_request_parse(struct cursor json, struct trace_request *request, struct error *err)
{
    *request = (struct trace_request){0};
    if (!json.left || json.left > MAX_JSON_SIZE)
        return error_set(err, "Invalid JSON: it is empty or too long");
    struct json_tokener *tokener = json_tokener_new_ex(MAX_DEPTH);
    json_tokener_set_flags(tokener, JSON_TOKENER_STRICT);
    struct json_object *object =
        json_tokener_parse_ex(tokener, (const char *)json.at, (int)json.left);
    enum json_tokener_error failure = json_tokener_get_error(tokener);
    int result;
    if (failure != json_tokener_success)
        result = error_set(err, "Invalid JSON: %s",
                           failure == json_tokener_continue ? "it ends too soon"
                                                            : json_tokener_error_desc(failure));
    else if (json_tokener_get_parse_end(tokener) < json.left)
        result = error_set(err, "Invalid JSON: there is more after the value");
    else
        result = read_object(object, request, err);
    json_object_put(object);
    json_tokener_free(tokener);
    return result;
}

void trace_request_free(struct trace_request *request)
{
    vec_free(&request->tids);
    free(request->kind);
}
