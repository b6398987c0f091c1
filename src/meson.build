src_include = include_directories('.')
helper_dir = get_option('libdir') / 'gputurn'

# In the order of the architecture: a folder may use only those above it.
subdir('base')
subdir('os')
subdir('wire')
subdir('core')
subdir('device')
subdir('client')
subdir('shim/opencl')
subdir('json')
subdir('config')
subdir('history')
subdir('control')
subdir('daemon')
subdir('runner')
subdir('cli')
