# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)

add_executable(softhfi launch.c main.c stat.c survey.c)
file(RELATIVE_PATH libraries ${SOFTHFI_BIN} ${SOFTHFI_LIB})
target_compile_definitions(softhfi PRIVATE
  SHFI_VERSION="${PROJECT_VERSION}"
  SHFI_LIBRARIES_FROM_COMMAND="${libraries}")
target_link_libraries(softhfi PRIVATE client lower-layers PkgConfig::JANSSON)
target_link_options(softhfi PRIVATE LINKER:--wrap=ioctl)
set_target_properties(softhfi PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${SOFTHFI_BIN})
