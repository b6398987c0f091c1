subdir('opencl')
subdir('stuck')
subdir('cuda')
subdir('mpi')
