gputurn = executable(
  'gputurn',
  files(
    'main.c',
    'output.c',
    'usage.c',
  ),
  dependencies: [os, jansson],
  install: true,
)
