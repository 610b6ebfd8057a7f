#include "analysis/profile.h"

static const struct profile empty = {.event = ""};

void tallies_add(struct tallies *tallies, uint64_t key, struct sample_total more)
{
    size_t place = map_number(&tallies->places, key);
    if (!place) {
        vec_push(tallies, (struct tally){.key = key});
        map_set_number(&tallies->places, key, place = tallies->count);
    }
    sample_total_add(&tallies->items[place - 1].total, more);
}

struct sample_total tallies_get(const struct tallies *tallies, uint64_t key)
{
    size_t place = map_number(&tallies->places, key);
    return place ? tallies->items[place - 1].total : (struct sample_total){0};
}

void tallies_free(struct tallies *tallies)
{
    vec_free(tallies);
    map_free(&tallies->places);
}

uint64_t profile_cut_samples(const struct profile *profile, const struct catalog *catalog)
{
    uint64_t count = 0;
    vec_each (stack, &profile->stacks)
        if (!catalog->stacks.items[stack->key].complete)
            count += stack->total.samples;
    return count;
}

bool profile_has_stacks(const struct profile *profile, const struct catalog *catalog)
{
    vec_each (stack, &profile->stacks)
        if (stack->key > STACK_CUT && catalog->stacks.items[stack->key].parent != STACK_CUT)
            return true;
    return false;
}

void profiles_add(struct profiles *profiles, const struct event *sample)
{
    size_t place = map_number(&profiles->places, (uintptr_t)sample->sample.name);
    if (!place) {
        vec_push(profiles, (struct profile){.event = sample->sample.name});
        map_set_number(&profiles->places, (uintptr_t)sample->sample.name, place = profiles->count);
    }
    struct profile *profile = &profiles->items[place - 1];
    struct sample_total own = {1, sample->sample.weight, sample->sample.cpu_ns};
    profile->is_timed |= sample->sample.cpu_ns != 0;
    profile->guest_samples += sample->sample.in_guest;
    sample_total_add(&profile->total, own);
    tallies_add(&profile->stacks, sample->stack, own);
    tallies_add(&profile->threads, sample->thread, own);
    tallies_add(&profile->cgroups, (uintptr_t)sample->sample.cgroup, own);
}

void profiles_free(struct profiles *profiles)
{
    vec_each (profile, profiles) {
        tallies_free(&profile->stacks);
        tallies_free(&profile->threads);
        tallies_free(&profile->cgroups);
    }
    vec_free(profiles);
    map_free(&profiles->places);
}

const struct profile *profiles_find(const struct profiles *profiles, const char *event)
{
    vec_each (profile, profiles)
        if (strcmp(profile->event, event) == 0)
            return profile;
    return &empty;
}

const struct profile *profiles_main(const struct profiles *profiles, const char *preferred)
{
    const struct profile *largest = &empty, *named = profiles_find(profiles, preferred ?: "");
    vec_each (profile, profiles) {
        if (profile->is_timed)
            return profile;
        if (profile->total.samples > largest->total.samples)
            largest = profile;
    }
    return named != &empty ? named : largest;
}
