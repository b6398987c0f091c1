json = declare_dependency(
  dependencies: [base, jansson],
  link_with: static_library('json', 'json.c', dependencies: [base, jansson]),
)
