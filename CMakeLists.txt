# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
cmake_minimum_required(VERSION 3.20)
project(softhfi VERSION 0.1.0 LANGUAGES C)

option(SOFTHFI_TESTS "Build the tests" OFF)
option(SOFTHFI_WERROR "Treat warnings as errors" OFF)
set(SOFTHFI_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# The programs find one another by these relative places.
set(SOFTHFI_BIN ${PROJECT_BINARY_DIR}/bin)
set(SOFTHFI_LIB ${PROJECT_BINARY_DIR}/lib/softhfi)

add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wno-unused-parameter -Wshadow
  -Wmissing-prototypes -Wstrict-prototypes)
if(SOFTHFI_WERROR)
  add_compile_options(-Werror)
endif()
if(SOFTHFI_SANITIZE)
  add_compile_options(-fsanitize=${SOFTHFI_SANITIZE} -fno-sanitize-recover=all
    -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${SOFTHFI_SANITIZE})
endif()
if(SOFTHFI_SANITIZE STREQUAL "thread")
  # It cannot follow the doorbell's fences; the model check covers those.
  add_compile_options(-Wno-tsan)
endif()
include_directories(kernel-headers)

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(IBVERBS REQUIRED IMPORTED_TARGET libibverbs)

# What rdma-core's function of this name does in its own tree.
function(rdma_provider name)
  add_library(${name}-provider MODULE ${ARGN})
  set_target_properties(${name}-provider PROPERTIES
    OUTPUT_NAME ${name}-rdmav34
    LIBRARY_OUTPUT_DIRECTORY ${SOFTHFI_LIB})
  target_link_libraries(${name}-provider PRIVATE PkgConfig::IBVERBS Threads::Threads)
  # Its signal and fork handlers must outlast any dlclose().
  target_link_options(${name}-provider PRIVATE LINKER:-z,nodelete LINKER:-z,defs)
  if(NOT SOFTHFI_SANITIZE)
    # The data path crosses every layer.
    set_target_properties(${name}-provider PROPERTIES INTERPROCEDURAL_OPTIMIZATION ON)
  endif()
endfunction()

add_subdirectory(providers/softhfi)
# The provider's lower layers, for the command and the transport's tests.
file(GLOB lower_layers CONFIGURE_DEPENDS providers/softhfi/util/*.c
  providers/softhfi/setup/command.c providers/softhfi/memory/*.c
  providers/softhfi/queue/*.c providers/softhfi/transport/*.c)
add_library(lower-layers STATIC ${lower_layers})
set_target_properties(lower-layers PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

add_subdirectory(fabric)
add_subdirectory(embedded)
add_subdirectory(cli)

if(SOFTHFI_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
