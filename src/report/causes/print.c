#include "report/print.h"
#include "report/causes/causes.h"

enum { STACK_LINES = 3, ROW_INDENT = 12 };

void print_summary(FILE *out, const char *summary)
{
    fputs("  Cause: ", out);
    print_folded(out, summary, 9);
}

static void print_party(FILE *out, struct party party)
{
    print_waker(out, (struct waker){party.name, party.tid, party.pid, EVIDENCE_NONE});
}

static void print_place(FILE *out, const struct catalog *catalog, uint32_t stack)
{
    if (stack <= STACK_CUT)
        return;
    fprintf(out, "%*s", ROW_INDENT + 2, "");
    print_stack(out, catalog, 0, stack,
                (struct room){SCREEN_WIDTH - ROW_INDENT - 2, STACK_LINES, ROW_INDENT + 2});
    fputc('\n', out);
}

static void print_heading(FILE *out, const struct link *link)
{
    /* The words before and after the waiter's name. */
    static const char *const reasons[EVIDENCE_END][2] = {
        [EVIDENCE_SIGNAL] = {"signalled", ""},
        [EVIDENCE_OWNER] = {"held the lock that", " waited for"},
        [EVIDENCE_PEER] = {"had the other end of what", " waited on"},
        [EVIDENCE_CHILD] = {"had to end before", " could go on"},
    };
    fputs("  ", out);
    print_party(out, link->awaited);
    if (link->evidence == EVIDENCE_OWNER && is_named_by_runtime(link->object))
        fprintf(out, " held %s, which ", link->object);
    else
        fprintf(out, " %s ", reasons[link->evidence][0] ?: "woke");
    print_party(out, link->waiter);
    fprintf(out, "%s. In those %s it was:\n", reasons[link->evidence][1] ?: "",
            format_duration(link->dur_ns).text);
}

/* What the awaited thread did: its own time, and its waits for others in turn. */
static void print_link(FILE *out, const struct catalog *catalog, const struct causes *causes,
                       uint32_t index, uint64_t notable_ns)
{
    const struct link *link = &causes->links.items[index];
    uint64_t rest_ns = link->dur_ns;
    print_heading(out, link);
    vec_each (cause, causes) {
        if (cause->link != index || cause->dur_ns < notable_ns)
            continue;
        fprintf(out, "%10s  ", format_duration(cause->dur_ns).text);
        print_folded(out, cause->phrase, ROW_INDENT);
        print_place(out, catalog, cause->stack);
        rest_ns -= cause->dur_ns;
    }
    vec_each (next, &causes->links) {
        if (next->parent != index || next->dur_ns < notable_ns)
            continue;
        const char *object = link_is_to_client(next) ? NULL : next->object;
        fprintf(out, "%10s  waiting for %s", format_duration(next->dur_ns).text,
                link_is_to_client(next) ? "its client " : "");
        print_party(out, next->awaited);
        print_line(out, object ? " on " : "", object ?: "", 36);
        print_place(out, catalog, next->stack);
        rest_ns -= next->dur_ns;
    }
    if (rest_ns > link->dur_ns / 100)
        fprintf(out, "%10s  (the rest)\n", format_duration(rest_ns).text);
}

static void print_links_from(FILE *out, const struct catalog *catalog, const struct causes *causes,
                             uint32_t parent, uint64_t notable_ns)
{
    for (uint32_t index = parent + 1; index < causes->links.count; index++) {
        const struct link *link = &causes->links.items[index];
        if (link->parent != parent || link->dur_ns < notable_ns)
            continue;
        print_link(out, catalog, causes, index, notable_ns);
        print_links_from(out, catalog, causes, index, notable_ns);
    }
}

void print_chains(FILE *out, const struct catalog *catalog, const struct causes *causes,
                  uint64_t notable_ns)
{
    print_links_from(out, catalog, causes, 0, MAX(notable_ns, 1));
    if (causes->count && causes->items[0].advice)
        fprintf(out, "  %s.\n", causes->items[0].advice);
}

static void json_party(struct json *json, struct party party)
{
    if (party.pid)
        json_signed(json, "pid", party.pid);
    if (party.tid)
        json_signed(json, "tid", party.tid);
    if (party.name)
        json_string(json, "thread", party.name);
}

static void json_text(struct json *json, const char *key, const char *text)
{
    if (text)
        json_string(json, key, text);
}

static void json_chain(struct json *json, const struct catalog *catalog,
                       const struct causes *causes, uint32_t last)
{
    uint32_t chain[MAX_CHAIN];
    size_t count = causes_chain(causes, last, chain);
    json_open(json, "chain", '[');
    for (size_t i = 0; i < count; i++) {
        const struct link *link = &causes->links.items[chain[i]];
        json_open(json, NULL, '{');
        json_party(json, link->waiter);
        json_place(json, catalog, link->stack);
        json_open(json, "awaited", '{');
        json_party(json, link->awaited);
        json_close(json, '}');
        json_string(json, "waited_on", waited_on_name(link->waited_on));
        json_text(json, "object", link->object);
        json_string(json, "evidence", evidence_name(link->evidence));
        json_number(json, "start_ns", link->longest.start_ns);
        json_number(json, "end_ns", link->longest.end_ns);
        json_close(json, '}');
    }
    json_close(json, ']');
}

void json_causes(struct json *json, const struct catalog *catalog, const struct causes *causes)
{
    json_text(json, "summary", causes->summary);
    json_each (json, "causes", cause, causes) {
        json_string(json, "kind", cause_kind_name(cause->kind));
        json_number(json, "dur_ns", cause->dur_ns);
        json_party(json, cause->who);
        json_place(json, catalog, cause->stack);
        json_text(json, "syscall", cause->syscall);
        if (cause->ending == ENDS_PARKED)
            json_string(json, "waited_on", waited_on_name(cause->waited_on));
        json_text(json, "object", cause->object);
        json_string(json, "doing", cause->phrase);
        json_text(json, "advice", cause->advice);
        if (cause->ending == ENDS_DEADLOCKED)
            json_bool(json, "deadlock", true);
        json_chain(json, catalog, causes, cause->link);
    }
}
