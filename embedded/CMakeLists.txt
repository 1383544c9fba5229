# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
pkg_check_modules(EVENT REQUIRED IMPORTED_TARGET libevent_core)

add_library(protocol STATIC cm_protocol.c protocol.c)
target_link_libraries(protocol PUBLIC common)

add_library(client STATIC client/cm.c client/connect.c client/directory.c
  client/ioctl.c client/problems.c)
target_link_libraries(client PUBLIC protocol)

add_library(softhfi-preload MODULE
  preload/calls.c preload/names.c preload/paths.c preload/presence.c preload/stat.c
  preload/waiters.c)
# A sanitizer calls these before it is ready, and they read the allocator's own records.
set(memory_hooks preload/files.c preload/heap.c preload/mappings.c preload/maps.c preload/next.c)
target_sources(softhfi-preload PRIVATE ${memory_hooks} preload/scheduling.c)
set_source_files_properties(${memory_hooks} PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
target_link_options(softhfi-preload PRIVATE LINKER:-z,initfirst)
# libc promises that paths are never null; the programs that call it do not.
target_compile_options(softhfi-preload PRIVATE -fno-delete-null-pointer-checks)
target_link_libraries(softhfi-preload PRIVATE client Threads::Threads ${CMAKE_DL_LIBS})

# All but main(), for the fuzzers too.
add_library(service OBJECT service/adapters.c service/commands.c
  service/connection.c service/events.c service/infiniband.c service/interface.c
  service/methods.c service/objects.c service/platform.c service/sockets.c
  service/tree.c service/xrc.c
  cm/address.c cm/capture.c cm/channel.c cm/commands.c cm/groups.c cm/ids.c cm/peer_qps.c
  cm/ports.c cm/query.c cm/receive.c cm/resolve.c cm/routes.c cm/send.c cm/timers.c cm/wire.c)
target_link_libraries(service PUBLIC fabric protocol PkgConfig::EVENT)
add_executable(softhfi-service service/main.c)
target_link_libraries(softhfi-service PRIVATE service)

set_target_properties(softhfi-preload softhfi-service PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${SOFTHFI_LIB}
  RUNTIME_OUTPUT_DIRECTORY ${SOFTHFI_LIB})
install(TARGETS softhfi-preload softhfi-service DESTINATION ${SOFTHFI_INSTALL_LIB})
