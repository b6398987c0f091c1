trace_sources = files('counters.c', 'perfetto.c', 'slices.c', 'trace.c', 'writer.c')
