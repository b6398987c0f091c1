os = declare_dependency(
  dependencies: base,
  link_with: static_library(
    'os',
    files('file.c', 'process.c'),
    dependencies: base,
  ),
)
