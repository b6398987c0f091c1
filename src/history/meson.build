history = declare_dependency(
  dependencies: [os, json, sqlite],
  link_with: static_library(
    'history',
    files('database.c', 'pages.c', 'schema.c', 'writer.c'),
    dependencies: [os, json, sqlite],
  ),
)
