# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
# The modules are installed as source, for DKMS. softhfi_kverbs compiles much of the provider.
set(source src/softhfi-${PROJECT_VERSION})

configure_file(dkms.conf.in dkms.conf @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/dkms.conf DESTINATION ${source} COMPONENT module)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/common ${PROJECT_SOURCE_DIR}/fabric
  ${PROJECT_SOURCE_DIR}/kernel ${PROJECT_SOURCE_DIR}/kernel-headers
  ${PROJECT_SOURCE_DIR}/providers DESTINATION ${source} COMPONENT module
  FILES_MATCHING PATTERN "*.[ch]" PATTERN Kbuild
  PATTERN "*.mod.c" EXCLUDE PATTERN probed.h EXCLUDE)
