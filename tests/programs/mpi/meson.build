# Each MPI by its own name: `mpicc` and `mpiexec` are whichever was installed last.
foreach name, package : {'mpich': 'mpich', 'openmpi': 'ompi-c'}
  mpi = dependency(package, required: false, include_type: 'system')
  if mpi.found()
    executable(
      'ranks-' + name,
      'ranks.c',
      dependencies: mpi,
      override_options: ['b_sanitize=none', 'b_lto=false', 'optimization=1', 'debug=true'],
    )
  endif
endforeach
