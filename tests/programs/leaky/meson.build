# As programs are usually shipped, whatever the build type: optimised, and without frame pointers.
shipped = ['-O2', '-g', '-fomit-frame-pointer', '-fno-optimize-sibling-calls']

executable('formats', 'formats.c', c_args: shipped, dependencies: opencl_program)

executable(
  'leaky',
  files('leaky.c', 'leaky_growth.c', 'leaky_shortage.c'),
  c_args: shipped,
  dependencies: [opencl_program, dl],
)

foreach name, link_args : {'plugin': [], 'stripped_plugin': ['-s']}
  shared_module(
    name,
    'plugin.c',
    name_prefix: '',
    c_args: shipped,
    link_args: link_args,
    dependencies: opencl_loader,
  )
endforeach

executable(
  'leaky-cuda',
  files('../cuda/route.c', 'leaky_cuda.c'),
  c_args: shipped,
  include_directories: [include_directories('../cuda'), cuda_declarations],
  link_with: cuda_common,
  dependencies: [opencl_loader, threads, dl],
)
