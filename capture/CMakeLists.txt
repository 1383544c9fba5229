# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
pkg_check_modules(PCAP REQUIRED IMPORTED_TARGET libpcap)

add_executable(softhfi-capture clients.c duplicates.c file.c frame.c main.c)
target_link_libraries(softhfi-capture PRIVATE protocol PkgConfig::PCAP deflate)
set_target_properties(softhfi-capture PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${SOFTHFI_LIB})
install(TARGETS softhfi-capture DESTINATION ${SOFTHFI_INSTALL_LIB})
