executable('stopwatch', 'stopwatch.c', dependencies: opencl_program)
