#include "report/print.h"
#include "report/waits/waits.h"

enum { WAIT_ROWS = 4, WAKERS_SHOWN = 2 };

static void print_site(const struct catalog *catalog, const struct wait_site *site, size_t width,
                       FILE *out)
{
    if (site->stack)
        print_stack(out, catalog, 0, site->stack, one_line(width));
    else
        fputs(site->longest_ns < 20 * MILLISECOND ? "(short waits, whose stacks were not read)"
                                                  : "(waits whose stacks could not be read)",
              out);
    fputc('\n', out);
}

static void print_object(const struct wait_site *site, FILE *out)
{
    const struct object_total *first = site->objects.items;
    if (!first || !first->object.name)
        return;
    fprintf(out, "%32son ", "");
    text_print(out, first->object.name, SCREEN_WIDTH - 56);
    if (site->objects.count > 1)
        fprintf(out, " %.0f%%, and %zu more", percent(first->blocked_ns, site->blocked_ns),
                site->objects.count - 1);
    fputc('\n', out);
}

static void print_wakers(const struct wait_site *site, const char *verb,
                         const struct wakers *wakers, FILE *out)
{
    size_t used = (size_t)fprintf(out, "%32s%s ", "", verb), shown = 0;
    for (; shown < MIN(wakers->count, WAKERS_SHOWN) && used < SCREEN_WIDTH - 32; shown++) {
        const struct waker_total *total = &wakers->items[shown];
        fputs(shown ? ", " : "", out);
        used += print_waker(out, total->waker);
        if (total->count < site->count)
            used += (size_t)fprintf(out, " %.0f%%", percent(total->blocked_ns, site->blocked_ns));
    }
    fputs(shown < wakers->count ? ", ...\n" : "\n", out);
}

static void print(const void *value, const struct subject *about, FILE *out)
{
    const struct waits *waits = value;
    if (waits->count)
        print_header(out, "\n%10s%8s%10s  Where threads blocked", "blocked", "times", "longest");
    vec_first (ranked, &waits->ranked, WAIT_ROWS) {
        const struct wait_site *site = *ranked;
        fprintf(out, "%10s %7s%10s  ", format_duration(site->blocked_ns).text,
                format_count(site->count).text, format_duration(site->longest_ns).text);
        print_site(about->catalog, site, SCREEN_WIDTH - 30, out);
        print_object(site, out);
        if (site->wakers.count)
            print_wakers(site, "woken by", &site->wakers, out);
        else if (site->blockers.count)
            print_wakers(site, "waiting for", &site->blockers, out);
    }
    if (waits->count > WAIT_ROWS)
        fprintf(out, "%30s%zu more place%s; --json lists them\n", "", waits->count - WAIT_ROWS,
                plural(waits->count - WAIT_ROWS));
}

static void print_brief(const void *value, const struct subject *about, FILE *out)
{
    const struct waits *waits = value;
    if (!about->info->sample_event || !waits->is_first_notable)
        return;
    fprintf(out, "%10s blocked  ", format_duration(waits->ranked.items[0]->blocked_ns).text);
    print_site(about->catalog, waits->ranked.items[0], SCREEN_WIDTH - 20, out);
}

static void put_objects(struct json *json, const struct wait_site *site)
{
    if (!site->objects.count)
        return;
    json_each (json, "objects", total, &site->objects) {
        json_wait_object(json, total->object);
        json_number(json, "count", total->count);
        json_number(json, "blocked_ns", total->blocked_ns);
    }
}

static void put(const void *value, const struct subject *about, struct json *json)
{
    json_each (json, "blocked", site, (const struct waits *)value) {
        json_place(json, about->catalog, site->stack);
        json_number(json, "total_ns", site->blocked_ns);
        json_number(json, "count", site->count);
        json_number(json, "longest_ns", site->longest_ns);
        json_signed(json, "longest_tid", about->catalog->threads.items[site->longest_thread].tid);
        json_bool(json, "idle", site->is_idle);
        json_wakers(json, "woken_by", &site->wakers);
        json_wakers(json, "blocked_by", &site->blockers);
        put_objects(json, site);
    }
}

const struct printer waits_printer = {print, put, print_brief};
