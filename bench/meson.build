executable('stopwatch', 'stopwatch.c', dependencies: opencl_program)
executable('decide', 'decide.c', dependencies: core)
