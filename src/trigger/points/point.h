/* A point is a place in a program that a trigger names: a function, `MODULE+0xADDRESS`, or
 * `usdt:PROVIDER:NAME`. */
#pragma once

#include "code/symbols/function_query.h"
#include "trigger/points/usdt.h"

/* All zeros is no point, which is found nowhere. */
struct point {
    char *text;
    char *provider, *probe;         /* NULL unless it is a probe. */
    struct function_query function; /* For the other two forms. */
};

void point_parse(struct point *point, const char *text);
void point_free(struct point *point);

/* One of the places that a point stands for. Addresses are as the module's file counts them. */
struct location {
    uint64_t address;
    struct code_range function; /* The one that it lies in. */
    bool is_resolver;           /* That function only picks the real one, at load time. */
    char *arguments;            /* A probe's, or NULL. Whoever takes the location frees it. */
    uint64_t semaphore;
};

NAMED_VEC(location_list, struct location);

/* Appends the point's locations in the module. */
void point_find(const struct point *point, struct module *module, struct location_list *found);

/* Whether the module has any probe of the point's provider. */
bool point_has_provider(const struct point *point, const struct module *module);
