#include "code/runtimes/places.h"

#include "base/intern.h"
#include "base/units.h"

#define MEMORY_LIMIT (32 * MIB)
#define ENTRY_OVERHEAD 96 /* What an intern table takes for each entry, besides its bytes. */

struct entry {
    uint32_t name, file, line;
    uint8_t kind, is_inlined, file_is_module, unused;
};

struct places {
    pthread_mutex_t lock;
    struct intern texts, entries;
    size_t memory;
};

struct places *places_new(void)
{
    struct places *places = must_calloc(1, sizeof *places);
    pthread_mutex_init(&places->lock, NULL);
    return places;
}

void places_free(struct places *places)
{
    intern_free(&places->texts);
    intern_free(&places->entries);
    pthread_mutex_destroy(&places->lock);
    free(places);
}

/* 0 if it is new and there is no room. */
static uint32_t enter(struct places *places, struct intern *table, const void *bytes, size_t size)
{
    if (places->memory >= MEMORY_LIMIT)
        return intern_find(table, bytes, size);
    size_t known = table->entries.count;
    uint32_t id = intern_bytes(table, bytes, size);
    places->memory += id > known ? size + ENTRY_OVERHEAD : 0;
    return id;
}

static uint32_t enter_text(struct places *places, const char *text)
{
    return enter(places, &places->texts, text, strnlen(text, MAX_NAME_SIZE));
}

uint64_t runtime_place(struct runtime *runtime, const struct place *place)
{
    struct places *places = runtime->places;
    if (!place->name || !*place->name)
        return PLACE_UNKNOWN;
    pthread_mutex_lock(&places->lock);
    struct entry entry = {.name = enter_text(places, place->name),
                          .file = enter_text(places, place->file ?: ""),
                          .line = place->line,
                          .kind = place->kind,
                          .is_inlined = place->is_inlined,
                          .file_is_module = place->file_is_module && place->file && *place->file};
    uint32_t id = enter(places, &places->entries, &entry, sizeof entry);
    pthread_mutex_unlock(&places->lock);
    if (!id)
        runtime_note(runtime,
                     "%s functions that are new from here on have no names: one process's "
                     "names have reached the limit of 32 MiB",
                     runtime->type->language);
    return PLACE_BIT | id;
}

struct place runtime_place_at(struct runtime *runtime, uint64_t address)
{
    struct places *places = runtime->places;
    struct place place = {.name = "[unknown]", .file = "", .kind = KIND_STANDARD};
    uint64_t id = address & ~PLACE_BIT;
    pthread_mutex_lock(&places->lock);
    if (id && id <= places->entries.entries.count) {
        const struct entry *entry = (const void *)intern_get(&places->entries, (uint32_t)id);
        place = (struct place){.name = intern_get(&places->texts, entry->name),
                               .file = intern_get(&places->texts, entry->file),
                               .line = entry->line,
                               .kind = entry->kind,
                               .is_inlined = entry->is_inlined,
                               .file_is_module = entry->file_is_module};
    }
    pthread_mutex_unlock(&places->lock);
    return place;
}
