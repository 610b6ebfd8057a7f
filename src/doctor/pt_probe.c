#include "doctor/probes.h"

#ifdef HAVE_INTEL_PT

#include <errno.h>
#include <unistd.h>

#include "source/intel_pt/aux_buffer.h"
#include "source/intel_pt/pmu.h"

#define PATIENCE_MS 3000

static bool delivers(struct aux_buffer *buffer)
{
    struct buffer trace = {0};
    for (int i = 0; i < PATIENCE_MS && !trace.count; i++) {
        aux_buffer_resume(buffer);
        usleep(1000);
        aux_buffer_pause(buffer);
        aux_buffer_read(buffer, &trace);
    }
    bool has_bytes = trace.count;
    vec_free(&trace);
    return has_bytes;
}

struct diagnosis probe_intel_pt(pid_t subject)
{
    struct pt_pmu pmu;
    if (!pt_pmu_find(&pmu))
        return diagnosis_make("absent", "", "there is no Intel PT: %s", pt_pmu_absence());
    struct pt_setup setup = {.size_bytes = PT_SMALLEST_BUFFER};
    setup.config = pt_pmu_config(&pmu, (struct pt_packet_choice){0}, setup.size_bytes);
    struct aux_buffer buffer;
    struct error err;
    if (aux_buffer_open(&buffer, pmu.type, &setup, (struct aux_subject){{.id = subject}, -1, false},
                        &err) < 0) {
        int cause = errno;
        return cause == EBUSY ? diagnosis_make("busy", "", "%s", err.text)
               : cause != ENOMEM
                   ? diagnose_perf(cause, PERF_USE_OWN)
                   : diagnosis_make("memlock", "sudo prlimit --pid $$ --memlock=unlimited", "%s",
                                    err.text);
    }
    bool works = delivers(&buffer);
    aux_buffer_close(&buffer);
    return works ? WORKS : diagnosis_make("silent", "", "the event opens, but delivers nothing");
}

#else

struct diagnosis probe_intel_pt(pid_t subject)
{
    (void)subject;
    return diagnosis_make(
        "absent", "", "this build has no Intel PT, which needs x86-64, libipt, Zydis and json-c");
}

#endif
