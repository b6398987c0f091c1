opencl_devices = declare_dependency(
  dependencies: [os, wire],
  link_with: static_library(
    'opencl_devices',
    files('opencl_identity.c', 'opencl_vendors.c'),
    dependencies: [os, wire],
  ),
)

device_memory = declare_dependency(
  dependencies: os,
  link_with: static_library('device_memory', files('drm.c', 'nvml.c'), dependencies: [os, dl]),
)

executable(
  'gputurn-probe',
  'probe_main.c',
  dependencies: [device_memory, opencl_devices, dl],
  install: true,
  install_dir: helper_dir,
)
