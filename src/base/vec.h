/* A growable array. All zeros is an empty one; growing it moves its items. */
#pragma once

#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"

#define VEC(type) NAMED_VEC(, type)

/* Declares `struct name`, for an array that is passed between functions. */
#define NAMED_VEC(name, type)   \
    struct name {               \
        type *items;            \
        size_t count, capacity; \
    }

static inline void *vec_grown(void *items, size_t *capacity, size_t needed, size_t item_size)
{
    if (items && needed <= *capacity)
        return items;
    *capacity = MAX(needed, MAX(*capacity * 2, 8));
    return must_realloc(items, *capacity, item_size);
}

#define vec_reserve(vec, needed) \
    ((vec)->items = vec_grown((vec)->items, &(vec)->capacity, needed, sizeof *(vec)->items))

/* Appends a value, which may be a compound literal. */
#define vec_push(vec, ...)                             \
    do {                                               \
        typeof(*(vec)->items) pushed_ = (__VA_ARGS__); \
        vec_reserve(vec, (vec)->count + 1);            \
        (vec)->items[(vec)->count++] = pushed_;        \
    } while (0)

/* The address of an item; the array is extended with zeros to hold it. */
#define vec_at(vec, index)                                           \
    ({                                                               \
        size_t at_ = (index);                                        \
        if (at_ >= (vec)->count) {                                   \
            vec_reserve(vec, at_ + 1);                               \
            memset((vec)->items + (vec)->count, 0,                   \
                   (at_ + 1 - (vec)->count) * sizeof *(vec)->items); \
            (vec)->count = at_ + 1;                                  \
        }                                                            \
        &(vec)->items[at_];                                          \
    })

/* Keeps the order of the rest. */
#define vec_remove(vec, index, n)                                    \
    do {                                                             \
        size_t from_ = (index), n_ = (n);                            \
        (vec)->count -= n_;                                          \
        if (n_)                                                      \
            memmove((vec)->items + from_, (vec)->items + from_ + n_, \
                    ((vec)->count - from_) * sizeof *(vec)->items);  \
    } while (0)

#define vec_each(item, vec) \
    for (__auto_type item = (vec)->items; item && item < (vec)->items + (vec)->count; item++)

/* The same for no more than the first `limit` items. */
#define vec_first(item, vec, limit)       \
    for (__auto_type item = (vec)->items; \
         item && item < (vec)->items + MIN((vec)->count, (size_t)(limit)); item++)

#define vec_sort(vec, compare)                                                \
    do {                                                                      \
        if ((vec)->count > 1)                                                 \
            qsort((vec)->items, (vec)->count, sizeof *(vec)->items, compare); \
    } while (0)

/* In an array sorted by `field`: how many items have it at or below `value`. */
#define vec_rank(vec, field, value)                     \
    ({                                                  \
        size_t low_ = 0, high_ = (vec)->count;          \
        while (low_ < high_) {                          \
            size_t middle_ = (low_ + high_) / 2;        \
            if ((vec)->items[middle_].field <= (value)) \
                low_ = middle_ + 1;                     \
            else                                        \
                high_ = middle_;                        \
        }                                               \
        low_;                                           \
    })

#define vec_last(vec) (&(vec)->items[(vec)->count - 1])
#define vec_free(vec) (free((vec)->items), (vec)->items = NULL, (vec)->count = (vec)->capacity = 0)

/* For an array of pointers: also calls free() on each. */
#define vec_free_objects(vec)   \
    do {                        \
        vec_each (object_, vec) \
            free(*object_);     \
        vec_free(vec);          \
    } while (0)

/* For comparison functions: -1, 0 or 1. */
#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))
