opencl_shim = shared_library(
  'gputurn-opencl',
  files(
    'call.c',
    'driver.c',
    'event.c',
    'extension.c',
    'handles.c',
    'kernel.c',
    'launch.c',
    'queue.c',
    'transfer.c',
  ),
  dependencies: [client, opencl_devices, dl],
  # It has threads and an exit handler, so it must outlive a loader that closes it.
  link_args: [
    '-Wl,-z,nodelete',
    '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map',
  ],
  link_depends: 'exports.map',
  install: true,
  install_dir: helper_dir,
)
