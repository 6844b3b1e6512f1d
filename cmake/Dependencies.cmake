# Every library comes from the system. All that are missing are named at once, with Debian's packages.
set(missing "")
set(missing_packages "")
macro(gemmcast_require is_found name debian_package)
  if(NOT ${is_found})
    list(APPEND missing "${name}")
    list(APPEND missing_packages ${debian_package})
  endif()
endmacro()
macro(gemmcast_require_package package debian_package)
  find_package(${package} QUIET)
  gemmcast_require(${package}_FOUND ${package} ${debian_package})
endmacro()

find_package(Threads REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
gemmcast_require_package(ZLIB zlib1g-dev)
gemmcast_require_package(SQLite3 libsqlite3-dev)
gemmcast_require_package(fmt libfmt-dev)
gemmcast_require_package(CLI11 libcli11-dev)
gemmcast_require_package(Eigen3 libeigen3-dev)
gemmcast_require_package(date libhowardhinnant-date-dev)
gemmcast_require_package(pugixml libpugixml-dev)
gemmcast_require_package(hwy libhwy-dev)
if(GEMMCAST_TESTS)
  gemmcast_require_package(GTest libgtest-dev)
  gemmcast_require_package(rapidcheck librapidcheck-dev)
endif()

find_path(GEMMCAST_RAPIDJSON rapidjson/reader.h)
gemmcast_require(GEMMCAST_RAPIDJSON RapidJSON rapidjson-dev)

# Debian describes cpp-httplib only to pkg-config.
find_package(PkgConfig QUIET)
gemmcast_require(PkgConfig_FOUND pkg-config pkgconf)
if(PkgConfig_FOUND)
  pkg_check_modules(GEMMCAST_HTTPLIB QUIET IMPORTED_TARGET GLOBAL cpp-httplib)
endif()
gemmcast_require(GEMMCAST_HTTPLIB_FOUND cpp-httplib libcpp-httplib-dev)

find_path(GEMMCAST_VEGA vega-view.min.js PATHS /usr/share/javascript/vega NO_DEFAULT_PATH)
gemmcast_require(GEMMCAST_VEGA Vega libjs-vega)

if(missing)
  list(JOIN missing ", " missing)
  list(JOIN missing_packages " " missing_packages)
  message(FATAL_ERROR "gemmcast cannot be built without: ${missing}.\nOn Debian or Ubuntu, install them with:\n"
                      "  sudo apt-get install ${missing_packages}\nA built wheel needs none of them.")
endif()

add_library(gemmcast_rapidjson INTERFACE IMPORTED)
target_include_directories(gemmcast_rapidjson INTERFACE "${GEMMCAST_RAPIDJSON}")
add_library(httplib::httplib ALIAS PkgConfig::GEMMCAST_HTTPLIB)

# Vega's modules become one script, in which src/report/web/modules.js links them.
set(gemmcast_vega_script "${PROJECT_BINARY_DIR}/vega.js")
file(WRITE "${gemmcast_vega_script}.new" "")
foreach(module util canvas time format loader dataflow statistics transforms scale scenegraph view-transforms
               encode expression selection functions event-selector runtime parser view)
  file(READ "${GEMMCAST_VEGA}/vega-${module}.min.js" code)
  string(REPLACE "sourceMappingURL=" "" code "${code}")
  file(APPEND "${gemmcast_vega_script}.new" "define.next = \"vega-${module}\";\n${code}\n")
endforeach()
file(COPY_FILE "${gemmcast_vega_script}.new" "${gemmcast_vega_script}" ONLY_IF_DIFFERENT)
