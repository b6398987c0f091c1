subdir('opencl')
subdir('stuck')
subdir('cuda')
