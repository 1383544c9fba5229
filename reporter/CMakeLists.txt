# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
pkg_check_modules(DW REQUIRED IMPORTED_TARGET libdw)

add_library(softhfi-check MODULE calls.c events.c findings.c output.c stacks.c stuck.c symbols.c
  ../common/next.c)
# A sanitizer calls free() before it is ready.
set_source_files_properties(calls.c ../common/next.c PROPERTIES COMPILE_OPTIONS
  -fno-sanitize=all)
target_link_libraries(softhfi-check PRIVATE common PkgConfig::DW PkgConfig::JANSSON
  Threads::Threads ${CMAKE_DL_LIBS})
# Its exit and fork handlers must outlast any dlclose().
target_link_options(softhfi-check PRIVATE LINKER:-z,nodelete)
set_target_properties(softhfi-check PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${SOFTHFI_LIB})
install(TARGETS softhfi-check DESTINATION ${SOFTHFI_INSTALL_LIB})

softhfi_install_data(suppressions ${CMAKE_CURRENT_SOURCE_DIR}/benchmarks)
