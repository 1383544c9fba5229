# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
# The half of softhfi_install_configuration() that runs at install time.
get_filename_component(prefix "${CMAKE_INSTALL_PREFIX}/" ABSOLUTE)
get_filename_component(libraries "${libraries}" ABSOLUTE BASE_DIR "${prefix}")
if(prefix STREQUAL "/usr")
  set(prefix /)
endif()
get_filename_component(etc "${etc}" ABSOLUTE BASE_DIR "${prefix}")
get_filename_component(directory "${name}" DIRECTORY)

# What is there already may have the administrator's changes.
if(EXISTS "$ENV{DESTDIR}${etc}/${name}" AND NOT source MATCHES "\\.in$")
  message(STATUS "Keeping: $ENV{DESTDIR}${etc}/${name}")
  return()
endif()
configure_file("${source}" "${scratch}/configured" @ONLY)
get_filename_component(leaf "${name}" NAME)
file(REMOVE "$ENV{DESTDIR}${etc}/${name}")
file(INSTALL "${scratch}/configured" DESTINATION "${etc}/${directory}" RENAME "${leaf}")
# After "sudo cmake --install" it would be root's.
file(REMOVE "${scratch}/configured")
