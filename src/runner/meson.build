runner = declare_dependency(
  dependencies: [control, inspect],
  link_with: static_library(
    'runner',
    files(
      'command.c',
      'front.c',
      'liaison.c',
      'life.c',
      'lookout.c',
      'session.c',
      'signals.c',
      'supervisor.c',
      'tree.c',
      'watchdog.c',
    ),
    dependencies: [config, control, opencl_devices],
  ),
)
