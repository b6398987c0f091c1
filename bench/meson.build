executable('stopwatch', 'stopwatch.c', dependencies: opencl_program)
executable('decide', 'decide.c', dependencies: core)
executable('copier', 'copier.c', dependencies: opencl_program)
executable('compiler', 'compiler.c')
