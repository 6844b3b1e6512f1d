add_executable(gemmcast-fuzz main.cpp targets.cpp)
target_link_libraries(gemmcast-fuzz PRIVATE gemmcast_internal ZLIB::ZLIB)
target_link_options(gemmcast-fuzz PRIVATE -fsanitize=fuzzer)
# RapidJSON adds to a null pointer when it first finds its stack too small.
foreach(target gemmcast_data gemmcast_importers)
  target_compile_options(${target} PRIVATE -fno-sanitize=pointer-overflow)
endforeach()
