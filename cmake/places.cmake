# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
# Where things go. The programs find one another by relative paths, so the build
# tree has the shape of the installed one, and either can be moved.
include(GNUInstallDirs)

set(SOFTHFI_INSTALL_LIB ${CMAKE_INSTALL_LIBDIR}/softhfi)
if(IS_ABSOLUTE "${CMAKE_INSTALL_BINDIR}" OR IS_ABSOLUTE "${CMAKE_INSTALL_LIBDIR}")
  set(SOFTHFI_BIN ${PROJECT_BINARY_DIR}${CMAKE_INSTALL_FULL_BINDIR})
  set(SOFTHFI_LIB ${PROJECT_BINARY_DIR}${CMAKE_INSTALL_FULL_LIBDIR}/softhfi)
else()
  set(SOFTHFI_BIN ${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_BINDIR})
  set(SOFTHFI_LIB ${PROJECT_BINARY_DIR}/${SOFTHFI_INSTALL_LIB})
endif()

# Installs a file below /etc for the prefix /usr, and otherwise below the prefix's
# own, with @libraries@ filled in. "cmake --install --prefix" settles both late.
function(softhfi_install_configuration source name)
  install(CODE "
    set(source [[${source}]])
    set(name [[${name}]])
    set(scratch [[${CMAKE_CURRENT_BINARY_DIR}]])
    set(etc [[${CMAKE_INSTALL_SYSCONFDIR}]])
    set(libraries [[${SOFTHFI_INSTALL_LIB}]])
    include([[${PROJECT_SOURCE_DIR}/cmake/install-configuration.cmake]])" ${ARGN})
endfunction()

# Files that the libraries read from a folder beside them, in both trees.
function(softhfi_install_data folder)
  foreach(file ${ARGN})
    get_filename_component(name ${file} NAME)
    configure_file(${file} ${SOFTHFI_LIB}/${folder}/${name} COPYONLY)
  endforeach()
  install(FILES ${ARGN} DESTINATION ${SOFTHFI_INSTALL_LIB}/${folder})
endfunction()
