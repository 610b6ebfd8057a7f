core_sources += files('client.c', 'folder.c', 'server.c')
