core_sources += files('doctor.c', 'perf_probes.c', 'pt_probe.c')
