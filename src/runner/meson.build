runner = declare_dependency(
  dependencies: [control, leaks, inspect],
  link_with: static_library(
    'runner',
    files(
      'command.c',
      'cuda.c',
      'front.c',
      'keeping.c',
      'liaison.c',
      'life.c',
      'lookout.c',
      'parallel.c',
      'scratch.c',
      'session.c',
      'signals.c',
      'supervisor.c',
      'task.c',
      'tree.c',
      'watchdog.c',
    ),
    dependencies: [config, control, opencl_devices],
  ),
)
