core_sources += files('fifo.c', 'printer.c', 'recorder.c', 'ring.c')
