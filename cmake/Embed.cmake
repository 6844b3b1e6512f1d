# Compiles FILE into TARGET as `std::string_view gemmcast::embedded::NAME()`.
# The assembler copies the bytes in, because a C++ array of megabytes takes minutes to compile.
function(gemmcast_embed target name file)
  set(source "${CMAKE_CURRENT_BINARY_DIR}/embedded/${name}.cpp")
  configure_file("${PROJECT_SOURCE_DIR}/cmake/embedded.cpp.in" "${source}" @ONLY)
  set_source_files_properties("${source}" PROPERTIES OBJECT_DEPENDS "${file}" SKIP_UNITY_BUILD_INCLUSION ON)
  target_sources(${target} PRIVATE "${source}")
endfunction()

# Compiles each file that matches PATTERN into TARGET, as `std::vector<std::string_view> gemmcast::embedded::NAME()`.
function(gemmcast_embed_all target name pattern)
  file(GLOB files CONFIGURE_DEPENDS "${pattern}")
  set(declarations "")
  set(calls "")
  foreach(file IN LISTS files)
    cmake_path(GET file FILENAME each)
    string(MAKE_C_IDENTIFIER "${each}" each)
    gemmcast_embed(${target} ${each} "${file}")
    string(APPEND declarations "std::string_view ${each}();\n")
    string(APPEND calls "${each}(), ")
  endforeach()
  set(source "${CMAKE_CURRENT_BINARY_DIR}/embedded/${name}.cpp")
  file(CONFIGURE OUTPUT "${source}" CONTENT "#include <string_view>\n#include <vector>\nnamespace gemmcast::embedded {
${declarations}std::vector<std::string_view> ${name}() { return {${calls}}; }\n}\n")
  target_sources(${target} PRIVATE "${source}")
endfunction()
