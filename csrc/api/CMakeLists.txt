# libshmfast, with its header, CMake package and pkg-config file.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(loader description.cpp model.cpp native_file.cpp shmfast.cpp)
add_library(shmfast_api OBJECT crc32.cpp repair.cpp ${loader})
target_compile_definitions(shmfast_api PRIVATE SHMFAST_VERSION="${PROJECT_VERSION}")
target_link_libraries(shmfast_api PUBLIC shmfast_core)

add_library(shmfast SHARED)
add_library(shmfast::shmfast ALIAS shmfast)
target_link_libraries(shmfast PRIVATE shmfast_api)
target_include_directories(shmfast INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
# SOVERSION changes only when a program linked to the last release would break.
set_target_properties(shmfast PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
if(NOT APPLE)
  # Hidden visibility alone still exports the standard library's templates.
  target_link_options(shmfast PRIVATE
    "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map" LINKER:--gc-sections)
endif()

# The library must stay under 2 MB, and the kernels take most of that. So the rest is compiled for
# size, but for files that have loops over every sample.
if(CMAKE_BUILD_TYPE STREQUAL "Release")
  foreach(library shmfast_core shmfast_api)
    target_compile_options(${library} PRIVATE -Os -ffunction-sections -fdata-sections)
  endforeach()
  set(hot_sources ${core_sources})
  list(FILTER hot_sources INCLUDE REGEX "csrc/(linear/[^/]*|(finite|signal/proportions).cpp)$")
  set_source_files_properties(${hot_sources} TARGET_DIRECTORY shmfast_core
    PROPERTIES COMPILE_OPTIONS "-O2;-ftree-vectorize" SKIP_PRECOMPILE_HEADERS ON)
endif()

# Neither package names the prefix, so an installed tree can be moved.
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/shmfast)
write_basic_package_version_file(shmfast-config-version.cmake COMPATIBILITY SameMajorVersion)
file(RELATIVE_PATH prefix_from_pkgconfig
  ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
file(RELATIVE_PATH libdir ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_LIBDIR})
file(RELATIVE_PATH includedir ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(shmfast.pc.in shmfast.pc @ONLY)

install(TARGETS shmfast EXPORT shmfast)
install(EXPORT shmfast FILE shmfast-config.cmake NAMESPACE shmfast:: DESTINATION ${package_dir})
install(FILES shmfast.h TYPE INCLUDE)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/shmfast-config-version.cmake DESTINATION ${package_dir})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/shmfast.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(SHMFAST_FUZZ)
  # Only the loader guides the fuzzer; tracing the checksum and the kernels would only slow it.
  set_source_files_properties(${loader} PROPERTIES COMPILE_OPTIONS -fsanitize=fuzzer-no-link)
endif()
