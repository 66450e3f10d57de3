"""Solves Poisson's equation again and again with PETSc's conjugate gradients, as an implicit code
does at each step. The subdomains are small, as at the limit of strong scaling."""

import time

from petsc4py import PETSc

SIDE, SOLVES = 12, 300  # each rank has a cube of this side

world = PETSc.COMM_WORLD
sizes = (SIDE, SIDE, SIDE * world.size)
grid = PETSc.DMDA().create(sizes=sizes, proc_sizes=(1, 1, world.size), stencil_width=1)
matrix = grid.createMat()
for row in range(*matrix.getOwnershipRange()):
    matrix[row, row] = 6.0
    stride = 1
    for size in sizes:
        index = row // stride % size
        if index > 0:
            matrix[row, row - stride] = -1.0
        if index < size - 1:
            matrix[row, row + stride] = -1.0
        stride *= size
matrix.assemble()

solver = PETSc.KSP().create()
solver.setOperators(matrix)
solver.setType("cg")
solver.getPC().setType("jacobi")
solver.setTolerances(rtol=1e-12)
solution, load = matrix.createVecs()
load.set(1.0)
solver.solve(load, solution)

world.barrier()
start = time.perf_counter()
for _ in range(SOLVES):
    solver.solve(load, solution)
seconds = time.perf_counter() - start
PETSc.Sys.Print(f"Answer: {solution.norm():.12g}\nSeconds: {seconds}\nRanks: {world.size}")
