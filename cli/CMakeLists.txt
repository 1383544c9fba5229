# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
add_executable(softhfi devices.c fault.c installation.c launch.c main.c modes.c port.c reach.c
  serve.c stat.c survey.c text.c topology/fat_tree.c topology/file.c topology/topology.c
  doctor/doctor.c doctor/embedded.c doctor/findings.c doctor/module.c doctor/transfer.c)
file(RELATIVE_PATH libraries ${SOFTHFI_BIN} ${SOFTHFI_LIB})
target_compile_definitions(softhfi PRIVATE
  SHFI_VERSION="${PROJECT_VERSION}"
  SHFI_LIBRARIES_FROM_COMMAND="${libraries}")
target_link_libraries(softhfi PRIVATE subnet client common PkgConfig::JANSSON ${CMAKE_DL_LIBS})
target_link_options(softhfi PRIVATE LINKER:--wrap=ioctl)
set_target_properties(softhfi PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${SOFTHFI_BIN})
install(TARGETS softhfi)

# A program apart, so that the command itself runs with no libibverbs.
add_executable(softhfi-probe doctor/probe.c)
target_link_libraries(softhfi-probe PRIVATE PkgConfig::IBVERBS)
set_target_properties(softhfi-probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${SOFTHFI_LIB})
install(TARGETS softhfi-probe DESTINATION ${SOFTHFI_INSTALL_LIB})

install(FILES completion.sh RENAME softhfi
  DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
