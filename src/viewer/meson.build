core_sources += files('browser.c', 'server.c')
