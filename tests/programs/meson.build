subdir('opencl')
subdir('stuck')
