add_executable(gemmcast-bench timings.cpp)
target_link_libraries(gemmcast-bench PRIVATE gemmcast_internal)

# The rivals are needed by this benchmark alone.
find_library(GEMMCAST_OPENBLAS openblas)
find_library(GEMMCAST_ONEDNN dnnl)
if(GEMMCAST_OPENBLAS AND GEMMCAST_ONEDNN)
  add_executable(gemmcast-bench-cpu cpu_kernels.cpp)
  target_link_libraries(gemmcast-bench-cpu PRIVATE gemmcast_internal OpenMP::OpenMP_CXX
                        ${GEMMCAST_OPENBLAS} ${GEMMCAST_ONEDNN})
endif()
