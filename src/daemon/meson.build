daemon_dependencies = [core, config, history, wire, libevent]

daemon = declare_dependency(
  dependencies: os,
  link_with: static_library(
    'daemon',
    files(
      'control.c',
      'daemon.c',
      'decisions.c',
      'devices.c',
      'events.c',
      'explain.c',
      'job.c',
      'needs.c',
      'peer.c',
      'prober.c',
      'process.c',
      'profiles.c',
      'roster.c',
      'seat.c',
      'settings.c',
      'socket.c',
      'status.c',
      'supervisor.c',
      'visibility.c',
      'watch.c',
    ),
    dependencies: daemon_dependencies,
  ),
)
