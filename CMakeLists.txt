cmake_minimum_required(VERSION 3.18)
file(STRINGS shmfast/base/version.py version REGEX "^__version__")
string(REGEX MATCH "[0-9]+(\\.[0-9]+)*" version "${version}")
project(shmfast VERSION ${version} LANGUAGES CXX)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS shmfast/base/version.py)

option(SHMFAST_PYTHON "Build the Python extension in place of libshmfast" OFF)
option(SHMFAST_TESTS "Build the native test program, and treat warnings as errors" OFF)
option(SHMFAST_FUZZ "Build the loader's libFuzzer target, which needs Clang" OFF)
option(SHMFAST_EMULATE_AVX512 "Add AVX-512's tiling on ordinary instructions, for tests" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
if(SHMFAST_TESTS)
  add_compile_options(-Wall -Wextra -Werror)
endif()

add_library(shmfast_core STATIC
  csrc/engine.cpp
  csrc/finite.cpp
  csrc/isa.cpp
  csrc/linear/factor.cpp
  csrc/linear/inverse_covariance.cpp
  csrc/linear/solver.cpp
  csrc/networks/hat.cpp
  csrc/networks/tfgformer.cpp
  csrc/networks/weight_store.cpp
  csrc/runtime/cpus.cpp
  csrc/runtime/runtime.cpp
  csrc/runtime/team.cpp
  csrc/runtime/thread_pool.cpp
  csrc/signal/departures.cpp
  csrc/signal/hat_preparation.cpp
  csrc/signal/overlap_filler.cpp
  csrc/signal/window_scaling.cpp)
target_include_directories(shmfast_core PUBLIC csrc)
find_package(Threads REQUIRED)
target_link_libraries(shmfast_core PUBLIC Threads::Threads)

# Compiles kernels for one instruction set, into a namespace of that name.
function(add_kernels library source name)
  add_library(${library} OBJECT ${source})
  target_include_directories(${library} PRIVATE csrc)
  target_compile_definitions(${library} PRIVATE SHMFAST_TARGET=${name})
  target_compile_options(${library} PRIVATE -fno-math-errno -fno-exceptions ${ARGN})
  target_sources(shmfast_core PRIVATE $<TARGET_OBJECTS:${library}>)
endfunction()

# The networks have variants of a set, for another precision or for paired products.
function(add_variant name)
  add_kernels(shmfast_${name} csrc/networks/target.cpp ${name} ${ARGN})
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    # GCC would otherwise undo the interleaving of simd/pack.h, and make copies of a matmul for
    # constant sizes that run out of registers.
    target_compile_options(shmfast_${name} PRIVATE -fno-tree-ter -fno-ipa-cp)
  endif()
endfunction()

function(add_isa name)
  add_variant(${name} ${ARGN})
  add_kernels(shmfast_linear_${name} csrc/linear/kernels.cpp ${name} -ffp-contract=fast ${ARGN})
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
  add_isa(baseline)
  add_isa(avx2 -mavx2 -mfma)
  set(avx512_flags -mavx512f -mavx512vl -mfma)
  add_isa(avx512 ${avx512_flags})
  add_variant(paired512 -DSHMFAST_SPARE_ADDERS ${avx512_flags})
  set(bfloat16_flags -mavx512bf16 -mavx512bw -mavx512vl -mfma)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  add_isa(neon)
  if(CMAKE_SYSTEM_NAME STREQUAL "Linux") # where isa.cpp can ask for it
    set(bfloat16_flags -march=armv8.2-a+bf16)
  endif()
else()
  message(FATAL_ERROR "shmfast supports x86-64 and Arm64, not ${CMAKE_SYSTEM_PROCESSOR}")
endif()
# GCC and Clang both have these instructions by version 11.
if(bfloat16_flags AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 11)
  add_variant(bfloat16 -DSHMFAST_BFLOAT16 ${bfloat16_flags})
  target_compile_definitions(shmfast_core PRIVATE SHMFAST_HAS_BFLOAT16)
endif()
if(SHMFAST_EMULATE_AVX512)
  add_variant(emulated_bfloat16 -DSHMFAST_BFLOAT16 -DSHMFAST_EMULATE_AVX512 -Wno-psabi)
  add_isa(emulated512 -DSHMFAST_EMULATE_AVX512 -Wno-psabi)
  add_variant(emulated_paired512 -DSHMFAST_SPARE_ADDERS -DSHMFAST_EMULATE_AVX512 -Wno-psabi)
  target_compile_definitions(shmfast_core PRIVATE SHMFAST_HAS_EMULATED512)
endif()

if(SHMFAST_PYTHON)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
  find_package(pybind11 CONFIG REQUIRED)
  pybind11_add_module(_native NO_EXTRAS csrc/bindings.cpp)
  target_link_libraries(_native PRIVATE shmfast_core)

  add_subdirectory(csrc/cuda)
else()
  add_subdirectory(csrc/api)
endif()

if(SHMFAST_TESTS)
  add_executable(run_cases tests/csrc/run_cases.cpp)
  target_link_libraries(run_cases PRIVATE shmfast_core)
endif()
if(SHMFAST_FUZZ)
  add_executable(fuzz_loader tests/csrc/fuzz_loader.cpp)
  target_link_libraries(fuzz_loader PRIVATE shmfast_api -fsanitize=fuzzer)
endif()
