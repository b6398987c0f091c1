src_include = include_directories('.')
helper_dir = get_option('libdir') / 'gputurn'

# In the order of the architecture: a folder may use only those above it.
subdir('base')
subdir('os')
subdir('wire')
subdir('device')
subdir('client')
subdir('shim/opencl')
subdir('cli')
