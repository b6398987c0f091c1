opencl_program = declare_dependency(
  include_directories: include_directories('.'),
  dependencies: [opencl_loader, threads],
  link_with: static_library('common', 'common.c', dependencies: opencl_loader),
)

executable('puppet', 'puppet.c', 'puppet_memory.c', 'puppet_work.c', dependencies: opencl_program)
