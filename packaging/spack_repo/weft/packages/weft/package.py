from pathlib import Path
from types import ModuleType

from spack.package import *
from spack_repo.builtin.build_systems.cmake import CMakePackage, generator

WRAPPERS = {"mpicc": "mpicc", "mpicxx": "mpicxx", "mpif77": "mpif77", "mpifc": "mpif90"}


class Weft(CMakePackage):
    """An MPI library that rewires itself while a job runs, and a planner for its network."""

    # The clone that holds this recipe.
    git = Path(__file__).resolve().parents[5].as_uri()

    license("Apache-2.0")

    version("main", branch="main")

    provides("mpi@:5.0")
    requires("platform=linux")
    requires("%fortran=gcc", msg="the modules mpi and mpi_f08 are for gfortran")
    conflicts("%gcc@:7")
    conflicts("^glibc@:2.27")
    generator("ninja")

    depends_on("c", type="build")
    depends_on("fortran", type="build")
    depends_on("cmake@3.20:", type="build")
    depends_on("pkgconfig", type="build")
    depends_on("python@3.6:", type="build")
    depends_on("hwloc@2.2:")
    depends_on("jansson@2.13:")
    depends_on("libyaml")
    depends_on("lz4@1.8:")
    depends_on("scotch@6.0.9: ~mpi ~int64")
    depends_on("xxhash@0.8:")
    depends_on("zlib-api")
    depends_on("libfabric@1.9:")
    depends_on("pmix@3:")

    def cmake_args(self) -> list[str]:
        return [self.define("WEFT_TESTS", False), self.define("GFORTRAN", self.compiler.fc)]

    @property
    def libs(self) -> LibraryList:
        fortran = {"fortran", "f77"} & set(self.spec.last_query.extra_parameters)
        return find_libraries(["libmpifort", "libmpi"] if fortran else "libmpi", self.prefix.lib)

    def setup_run_environment(self, env: EnvironmentModifications) -> None:
        for wrapper in WRAPPERS.values():
            env.set(wrapper.upper(), self.prefix.bin.join(wrapper))

    def setup_dependent_package(self, module: ModuleType, dependent_spec: Spec) -> None:
        for attribute, wrapper in WRAPPERS.items():
            setattr(self.spec, attribute, self.prefix.bin.join(wrapper))

    def setup_dependent_build_environment(
        self, env: EnvironmentModifications, dependent_spec: Spec
    ) -> None:
        for language in "cc", "cxx", "fc":
            if compiler := getattr(dependent_spec.package.module, f"spack_{language}", None):
                env.set(f"WEFT_{language.upper()}", compiler)
