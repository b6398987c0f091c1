client = declare_dependency(
  dependencies: [os, wire, threads],
  link_with: static_library(
    'client',
    files(
      'batch.c',
      'claim.c',
      'client.c',
      'cost.c',
      'host_memory.c',
      'ledger.c',
      'link.c',
      'pacer.c',
      'stream.c',
      'victims.c',
      'window.c',
    ),
    dependencies: [os, wire, threads],
  ),
)
