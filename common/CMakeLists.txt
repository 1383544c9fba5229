# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
# What the provider shares with the command, the embedded back end and the capture writer.
add_library(common STATIC capture_protocol.c command.c fault_spec.c log.c misuse.c profile.c
  release.c system.c spawn.c text.c threads.c)
target_link_libraries(common PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
