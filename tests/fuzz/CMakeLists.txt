# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
# For a tree in which the product is instrumented. The fuzzers themselves are not, so that
# only the product's coverage guides them. The tree of the other tests only compiles them.
set(support ../verbs/end.c ../verbs/inspect.c ../verbs/pair.c)
set(victim ../trust/forger.c ../trust/victim.c)
set(service clients.c cm_orders.c holdings.c mads.c orders.c report_orders.c service.c)
set(rings_sources ${victim} ../trust/intruder.c)
set(roce_sources ${victim} wire.c)
set(commands_sources ${service})
set(joins_sources ${service})
set(mad_sources mads.c ../fabric/platform.c)
set(topology_sources mads.c ../fabric/platform.c)
set(cm_sources ${service} wire.c)

if(NOT SOFTHFI_FUZZ)
  file(GLOB sources CONFIGURE_DEPENDS *.c)
  add_library(fuzzers OBJECT EXCLUDE_FROM_ALL ${sources})
  return()
endif()

add_compile_options(-fno-sanitize=fuzzer-no-link)
add_library(fuzz-support STATIC ${support})
add_custom_target(fuzzers DEPENDS softhfi-provider)
foreach(name cm commands faults joins mad rings roce topology)
  add_executable(fuzz-${name} ${name}.c ${${name}_sources})
  target_link_options(fuzz-${name} PRIVATE -fsanitize=fuzzer)
  target_link_libraries(fuzz-${name} PRIVATE fuzz-support lower-layers PkgConfig::CMOCKA
    deflate PkgConfig::IBVERBS)
  set_target_properties(fuzz-${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  add_dependencies(fuzzers fuzz-${name})
endforeach()
foreach(name cm commands joins)
  target_link_libraries(fuzz-${name} PRIVATE service)
  target_link_options(fuzz-${name} PRIVATE
    LINKER:--wrap=calloc,--wrap=malloc,--wrap=shfi_random,--wrap=usleep)
endforeach()
target_link_libraries(fuzz-mad PRIVATE fabric)
target_link_libraries(fuzz-topology PRIVATE fabric)
