# Each dependency comes from the system when it is installed, and from a pinned release otherwise.
include(FetchContent)

macro(gemmcast_dependency package repository tag)
  find_package(${package} QUIET)
  if(NOT ${package}_FOUND)
    message(STATUS "${package} is not installed: fetching ${repository} ${tag}")
    FetchContent_Declare(${package} GIT_REPOSITORY ${repository} GIT_TAG ${tag} SYSTEM)
    FetchContent_MakeAvailable(${package})
  endif()
endmacro()

# For fetched copies: build the libraries and nothing else.
set(CMAKE_POLICY_DEFAULT_CMP0077 NEW)
foreach(extra BUILD_TESTING HWY_ENABLE_TESTS HWY_ENABLE_EXAMPLES HWY_ENABLE_CONTRIB EIGEN_BUILD_DOC
              BENCHMARK_ENABLE_TESTING INSTALL_GTEST)
  set(${extra} OFF)
endforeach()

# pip has no way to ask for a C++ library. As root, as in a container, it does what scripts/run would.
if(SKBUILD AND NOT DEFINED ENV{GEMMCAST_NO_APT})
  execute_process(COMMAND bash -c "((EUID == 0)) && source scripts/common.sh && install_libraries"
                  WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
endif()

find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)
find_package(SQLite3 REQUIRED)
find_path(GEMMCAST_RAPIDJSON rapidjson/reader.h REQUIRED)
add_library(gemmcast_rapidjson INTERFACE IMPORTED)
target_include_directories(gemmcast_rapidjson INTERFACE "${GEMMCAST_RAPIDJSON}")
find_package(OpenMP REQUIRED COMPONENTS CXX)
gemmcast_dependency(fmt https://github.com/fmtlib/fmt.git 9.1.0)
gemmcast_dependency(CLI11 https://github.com/CLIUtils/CLI11.git v2.1.2)
gemmcast_dependency(Eigen3 https://gitlab.com/libeigen/eigen.git 3.4.0)
gemmcast_dependency(date https://github.com/HowardHinnant/date.git v3.0.1)
gemmcast_dependency(pugixml https://github.com/zeux/pugixml.git v1.13)
gemmcast_dependency(hwy https://github.com/google/highway.git 1.0.3)
if(NOT TARGET hwy::hwy)
  add_library(hwy::hwy ALIAS hwy)
endif()

# Debian describes cpp-httplib only to pkg-config.
find_package(PkgConfig QUIET)
if(PkgConfig_FOUND)
  pkg_check_modules(GEMMCAST_HTTPLIB QUIET IMPORTED_TARGET GLOBAL cpp-httplib)
endif()
if(GEMMCAST_HTTPLIB_FOUND)
  add_library(httplib::httplib ALIAS PkgConfig::GEMMCAST_HTTPLIB)
else()
  gemmcast_dependency(httplib https://github.com/yhirose/cpp-httplib.git v0.11.4)
endif()

# Debian's libjs-vega has Vega's modules, and Vega's own release has them as one.
# Either way they become one script, in which src/report/web/modules.js links them.
find_path(GEMMCAST_VEGA vega-view.min.js PATHS /usr/share/javascript/vega NO_DEFAULT_PATH)
set(vega_modules util canvas time format loader dataflow statistics transforms scale scenegraph view-transforms
                 encode expression selection functions event-selector runtime parser view)
list(TRANSFORM vega_modules PREPEND vega-)
if(NOT GEMMCAST_VEGA)
  gemmcast_dependency(vega https://github.com/vega/vega.git v5.22.1)
  set(GEMMCAST_VEGA "${vega_SOURCE_DIR}/docs")
  set(vega_modules vega)
endif()
set(gemmcast_vega_script "${PROJECT_BINARY_DIR}/vega.js")
file(WRITE "${gemmcast_vega_script}.new" "")
foreach(module IN LISTS vega_modules)
  file(READ "${GEMMCAST_VEGA}/${module}.min.js" code)
  string(REPLACE "sourceMappingURL=" "" code "${code}")
  file(APPEND "${gemmcast_vega_script}.new" "define.next = \"${module}\";\n${code}\n")
endforeach()
file(COPY_FILE "${gemmcast_vega_script}.new" "${gemmcast_vega_script}" ONLY_IF_DIFFERENT)

if(GEMMCAST_TESTS)
  gemmcast_dependency(GTest https://github.com/google/googletest.git release-1.12.1)
  gemmcast_dependency(rapidcheck https://github.com/emil-e/rapidcheck.git 08b5058)
endif()
