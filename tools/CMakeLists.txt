file(GLOB accuracy_sources CONFIGURE_DEPENDS accuracy/*.cpp)
add_executable(gemmcast-accuracy ${accuracy_sources})
target_link_libraries(gemmcast-accuracy PRIVATE gemmcast::gemmcast fmt::fmt)
# It fits a rival forest to the model's own features.
target_include_directories(gemmcast-accuracy PRIVATE "${PROJECT_SOURCE_DIR}/src")
