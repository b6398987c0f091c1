track_sources = files('track.c')
