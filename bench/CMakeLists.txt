# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
pkg_check_modules(RDMACM REQUIRED IMPORTED_TARGET librdmacm)

foreach(program connections crowd floor set_up short_sends traffic udp)
  add_executable(${program} ${program}.c)
  target_link_libraries(${program} PRIVATE PkgConfig::RDMACM PkgConfig::IBVERBS Threads::Threads)
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY programs)
endforeach()
target_sources(traffic PRIVATE traffic_loops.c traffic_set_up.c)
