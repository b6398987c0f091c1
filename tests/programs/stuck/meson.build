# These stand for users' programs, and a sanitizer would change their calls, threads and limits.
as_users_build = ['b_sanitize=none', 'optimization=1', 'debug=true']

executable(
  'stuck',
  files('busy.c', 'main.c', 'retries.c', 'waits.c'),
  dependencies: threads,
  override_options: as_users_build,
)

executable('no_ptrace', 'no_ptrace.c', override_options: as_users_build)

mpich = dependency('mpich', required: false, include_type: 'system')
if mpich.found()
  executable('exchange', 'exchange.c', dependencies: mpich, override_options: as_users_build)
endif
