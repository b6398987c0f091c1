opencl_devices = declare_dependency(
  dependencies: [os, wire],
  link_with: static_library(
    'opencl_devices',
    files('opencl_identity.c', 'opencl_vendors.c'),
    dependencies: [os, wire],
  ),
)

executable(
  'gputurn-probe',
  'probe_main.c',
  dependencies: [opencl_devices, dl],
  install: true,
  install_dir: helper_dir,
)
