metrics = declare_dependency(
  dependencies: json,
  link_with: static_library('metrics', 'metrics.c', dependencies: json),
)
