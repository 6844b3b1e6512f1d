file(GLOB accuracy_sources CONFIGURE_DEPENDS accuracy/*.cpp)
add_executable(gemmcast-accuracy ${accuracy_sources})
target_link_libraries(gemmcast-accuracy PRIVATE gemmcast_internal)
