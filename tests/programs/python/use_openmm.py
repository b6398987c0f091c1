"""A small argon crystal in OpenMM. Prints its energy and a digest of its positions."""

import hashlib

import openmm

SIDE = 6
SPACING = 0.4

system = openmm.System()
force = openmm.NonbondedForce()
cells = [(x, y, z) for x in range(SIDE) for y in range(SIDE) for z in range(SIDE)]
for _ in cells:
    system.addParticle(40)
    force.addParticle(0, 0.34, 1)
system.addForce(force)

integrator = openmm.VerletIntegrator(0.002)
context = openmm.Context(system, integrator, openmm.Platform.getPlatformByName("OpenCL"))
context.setPositions([[SPACING * index for index in cell] for cell in cells])
integrator.step(500)
state = context.getState(getEnergy=True, getPositions=True)
print(state.getPotentialEnergy())
print(hashlib.sha256(repr(state.getPositions()).encode()).hexdigest())
