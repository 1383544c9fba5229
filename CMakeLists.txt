# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
cmake_minimum_required(VERSION 3.18)
project(softhfi VERSION 0.10.1 LANGUAGES C)

option(SOFTHFI_TESTS "Build the tests" OFF)
option(SOFTHFI_BENCH "Build the programs of the benchmark" OFF)
option(SOFTHFI_FUZZ "Build the fuzzers, with clang" OFF)
option(SOFTHFI_WERROR "Treat warnings as errors" OFF)
set(SOFTHFI_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(cmake/places.cmake)

add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wno-unused-parameter -Wshadow
  -Wmissing-prototypes -Wstrict-prototypes)
# The uverbs structures end in arrays of no length, and the service's requests embed them.
add_compile_options($<$<C_COMPILER_ID:Clang>:-Wno-gnu-variable-sized-type-not-at-end>)
# It also warns of initialisers that name some of their fields.
if(CMAKE_C_COMPILER_ID STREQUAL "GNU" AND CMAKE_C_COMPILER_VERSION VERSION_LESS 11)
  add_compile_options(-Wno-missing-field-initializers)
endif()
if(SOFTHFI_WERROR)
  add_compile_options(-Werror)
endif()
if(SOFTHFI_FUZZ)
  set(SOFTHFI_SANITIZE address,undefined,fuzzer-no-link)
  # It builds in half the time.
  set(CMAKE_C_FLAGS_RELWITHDEBINFO "-O1 -gline-tables-only")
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
include_directories(kernel-headers .)

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(IBVERBS REQUIRED IMPORTED_TARGET libibverbs>=1.11.33)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
# Before 1.9 it has no file for pkg-config.
find_path(DEFLATE_INCLUDE libdeflate.h REQUIRED)
find_library(DEFLATE_LIBRARY deflate REQUIRED)
add_library(deflate INTERFACE)
target_include_directories(deflate SYSTEM INTERFACE ${DEFLATE_INCLUDE})
target_link_libraries(deflate INTERFACE ${DEFLATE_LIBRARY})

add_subdirectory(common)
include(cmake/provider.cmake)
add_subdirectory(providers/softhfi)

add_subdirectory(fabric)
add_subdirectory(embedded)
add_subdirectory(capture)
add_subdirectory(reporter)
add_subdirectory(cli)
add_subdirectory(kernel)
add_subdirectory(kernel-boot)

file(GLOB profiles CONFIGURE_DEPENDS profiles/*)
softhfi_install_data(profiles ${profiles})

install(FILES man/softhfi.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES man/softhfi.7 DESTINATION ${CMAKE_INSTALL_MANDIR}/man7)
install(FILES README.md CHANGELOG.md DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DOCDIR})

if(SOFTHFI_BENCH OR (SOFTHFI_TESTS AND NOT SOFTHFI_SANITIZE))
  add_subdirectory(bench)
endif()
if(SOFTHFI_TESTS OR SOFTHFI_FUZZ)
  enable_testing()
  add_subdirectory(tests)
endif()
