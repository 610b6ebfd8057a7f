core_sources += files('fifo.c', 'listing.c', 'recorder.c', 'ring.c')
