# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
# The half of softhfi_install_configuration() that runs at install time.
get_filename_component(prefix "${CMAKE_INSTALL_PREFIX}/" ABSOLUTE)
cmake_path(ABSOLUTE_PATH libraries BASE_DIRECTORY "${prefix}")
if(prefix STREQUAL "/usr")
  set(prefix /)
endif()
cmake_path(ABSOLUTE_PATH etc BASE_DIRECTORY "${prefix}")
cmake_path(GET name PARENT_PATH directory)

# What is there already may have the administrator's changes.
if(EXISTS "$ENV{DESTDIR}${etc}/${name}" AND NOT source MATCHES "\\.in$")
  message(STATUS "Keeping: $ENV{DESTDIR}${etc}/${name}")
  return()
endif()
configure_file("${source}" "${scratch}/configured" @ONLY)
cmake_path(GET name FILENAME leaf)
file(REMOVE "$ENV{DESTDIR}${etc}/${name}")
file(INSTALL "${scratch}/configured" DESTINATION "${etc}/${directory}" RENAME "${leaf}")
# After "sudo cmake --install" it would be root's.
file(REMOVE "${scratch}/configured")
