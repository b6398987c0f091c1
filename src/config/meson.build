config = declare_dependency(
  dependencies: base,
  link_with: static_library(
    'config',
    files('config.c', 'lines.c', 'rules.c', 'sections.c', 'values.c'),
    files('address.c', 'config.c', 'lines.c', 'sections.c', 'values.c'),
    dependencies: [base, inih],
  ),
)
