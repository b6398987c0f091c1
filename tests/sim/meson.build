simulation = executable(
  'test_simulation',
  files('invariants.c', 'populate.c', 'test_simulation.c', 'world.c'),
  dependencies: [core, cmocka],
)
test('simulation', simulation, suite: 'simulation', timeout: 900)
