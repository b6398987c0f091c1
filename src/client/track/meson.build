track_sources = files(
  'cfi.c',
  'modules.c',
  'objects.c',
  'shortage.c',
  'sites.c',
  'store.c',
  'track.c',
)
