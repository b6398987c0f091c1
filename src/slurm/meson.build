if cc.has_header('slurm/spank.h')
  bindir_from_helpers = run_command(
    'realpath',
    '--canonicalize-missing',
    '--no-symlinks',
    '--relative-to=' + get_option('prefix') / helper_dir,
    get_option('prefix') / get_option('bindir'),
    check: true,
  ).stdout().strip()

  # Slurm's programs have no sanitizer linked into them, so `base` is compiled afresh.
  shared_module(
    'gputurn-spank',
    files('limits.c', 'plugin.c', 'settings.c', 'task.c'),
    files('../base/error.c', '../base/priority.c', '../base/text.c', '../base/units.c'),
    name_prefix: '',
    c_args: '-DGT_BINDIR_FROM_HELPERS="@0@"'.format(bindir_from_helpers),
    include_directories: src_include,
    dependencies: dl,
    override_options: ['b_sanitize=none'],
    install: true,
    install_dir: helper_dir,
  )
endif
