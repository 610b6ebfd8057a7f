core_sources += files(
    'chunk.c',
    'chunk_builder.c',
    'chunk_reader.c',
    'live_threads.c',
    'raw_history.c',
    'raw_jobs.c',
    'raw_record.c',
    'record.c',
    'runtime_frames.c',
    'snapshot.c',
    'store.c',
    'window.c',
)
