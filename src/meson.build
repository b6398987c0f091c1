src_include = include_directories('.')

# In the order of the architecture: a folder may use only those above it.
subdir('base')
subdir('os')
subdir('cli')
