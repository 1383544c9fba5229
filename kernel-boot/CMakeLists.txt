# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
# None of these loads the module until the administrator asks.
set(SOFTHFI_BOOT_LIBDIR lib CACHE STRING "Where systemd, udev and modprobe look")

install(FILES softhfi.service softhfi-holder@.service
  DESTINATION ${SOFTHFI_BOOT_LIBDIR}/systemd/system COMPONENT module)
install(FILES 70-softhfi.rules DESTINATION ${SOFTHFI_BOOT_LIBDIR}/udev/rules.d COMPONENT module)
install(FILES modprobe.conf RENAME softhfi.conf
  DESTINATION ${SOFTHFI_BOOT_LIBDIR}/modprobe.d COMPONENT module)
softhfi_install_configuration(${CMAKE_CURRENT_SOURCE_DIR}/modules-load.conf
  modules-load.d/softhfi.conf COMPONENT module)
