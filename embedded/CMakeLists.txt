# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
pkg_check_modules(EVENT REQUIRED IMPORTED_TARGET libevent_core)
pkg_check_modules(MNL REQUIRED IMPORTED_TARGET libmnl)

add_library(protocol STATIC cm_protocol.c heap.c protocol.c reservations.c view.c)
target_link_libraries(protocol PUBLIC common)

add_library(client STATIC client/connect.c client/directory.c client/ioctl.c client/problems.c
  client/sockets.c)
target_link_libraries(client PUBLIC protocol)

add_library(softhfi-preload MODULE $<TARGET_OBJECTS:fabric-context>
  driver/cm_commands.c driver/cm_ids.c driver/commands.c driver/connection.c driver/endpoints.c
  driver/events.c driver/links.c driver/member.c driver/methods.c driver/nodes.c driver/objects.c
  driver/quota.c driver/thread.c driver/umad_files.c driver/umad_packets.c driver/umad_queue.c
  driver/umad_tray.c driver/xrc.c
  preload/calls.c preload/listings.c preload/loader.c preload/names.c preload/netlink.c
  preload/paths.c preload/stat.c preload/waiters.c preload/walks.c)
# A sanitizer calls these before it is ready, and they read the allocator's own records.
set(memory_hooks preload/files.c preload/heap.c preload/mappings.c preload/maps.c
  ../common/next.c)
target_sources(softhfi-preload PRIVATE ${memory_hooks} preload/scheduling.c)
set_source_files_properties(${memory_hooks} PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
# The loader searches by its caller's address, so this file's hooks need tail calls.
set_source_files_properties(preload/loader.c PROPERTIES COMPILE_OPTIONS "-O2;-fno-sanitize=all")
target_link_options(softhfi-preload PRIVATE LINKER:-z,initfirst
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/preload/versions.map)
# libc promises that paths are never null; the programs that call it do not.
target_compile_options(softhfi-preload PRIVATE -fno-delete-null-pointer-checks)
target_link_libraries(softhfi-preload PRIVATE client subnet Threads::Threads ${CMAKE_DL_LIBS})

# Those hooks alone, by which --check finds stale regions with the module.
add_library(softhfi-pages MODULE ${memory_hooks} preload/scheduling.c)
set_target_properties(softhfi-pages PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
target_link_options(softhfi-pages PRIVATE LINKER:-z,initfirst)
target_link_libraries(softhfi-pages PRIVATE Threads::Threads ${CMAKE_DL_LIBS})

# All but main(), for the fuzzers too.
add_library(service OBJECT service/adapters.c service/agents.c service/connection.c service/contexts.c
  service/endpoints.c service/grace.c service/infiniband.c service/interface.c service/links.c
  service/members.c service/netlink.c service/outbox.c service/platform.c service/reports.c
  service/requests.c service/resources.c service/roce.c service/sockets.c service/subnet.c
  service/trays.c service/tree.c service/vault.c service/xrc.c
  cm/address.c cm/capture.c cm/commands.c cm/groups.c cm/ids.c cm/paths.c cm/peer_qps.c
  cm/ports.c cm/query.c cm/receive.c cm/resolve.c cm/restore.c cm/routes.c cm/sa_client.c cm/send.c
  cm/timers.c cm/users.c cm/wire.c)
target_link_libraries(service PUBLIC fabric protocol PkgConfig::EVENT PkgConfig::MNL)
add_executable(softhfi-service service/main.c)
target_link_libraries(softhfi-service PRIVATE service)

set_target_properties(softhfi-pages softhfi-preload softhfi-service PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${SOFTHFI_LIB}
  RUNTIME_OUTPUT_DIRECTORY ${SOFTHFI_LIB})
install(TARGETS softhfi-pages softhfi-preload softhfi-service DESTINATION ${SOFTHFI_INSTALL_LIB})
