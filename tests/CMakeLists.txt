# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

pkg_check_modules(RDMACM REQUIRED IMPORTED_TARGET librdmacm)

# The provider's lower layers, for the tests that drive the transport or forge its packets.
set(provider ${PROJECT_SOURCE_DIR}/providers/softhfi)
file(GLOB lower_layers CONFIGURE_DEPENDS ${provider}/util/*.c ${provider}/memory/*.c
  ${provider}/transport/*.c)
add_library(lower-layers STATIC ${lower_layers})
target_link_libraries(lower-layers PUBLIC common)
set_target_properties(lower-layers PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

add_subdirectory(fuzz)
if(SOFTHFI_FUZZ)
  return()
endif()

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

set(runner verbs/consumer.c verbs/end.c verbs/inspect.c verbs/pair.c verbs/runner.c verbs/warm.c)
add_library(runner OBJECT ${runner})
target_link_libraries(runner PUBLIC PkgConfig::CMOCKA PkgConfig::IBVERBS PkgConfig::RDMACM
  Threads::Threads)

file(GLOB verbs_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} verbs/*.c)
list(REMOVE_ITEM verbs_sources ${runner})
add_executable(verbs-tests ${verbs_sources})
target_link_libraries(verbs-tests PRIVATE runner)

file(GLOB trust_sources CONFIGURE_DEPENDS trust/*.c)
add_executable(trust-tests ${trust_sources})
target_link_libraries(trust-tests PRIVATE runner lower-layers protocol)

# They stand between the provider and some functions of libc.
set_target_properties(verbs-tests trust-tests PROPERTIES ENABLE_EXPORTS ON)

include(CheckSymbolExists)
set(CMAKE_REQUIRED_INCLUDES ${IBVERBS_INCLUDE_DIRS})
set(CMAKE_REQUIRED_LIBRARIES PkgConfig::IBVERBS)
check_symbol_exists(ibv_wr_flush infiniband/verbs.h HAVE_IBV_WR_FLUSH)
check_symbol_exists(ibv_query_comp_cntr_caps infiniband/verbs.h HAVE_RELEASE_65)
check_symbol_exists(RAI_DNS rdma/rdma_cma.h HAVE_NEW_CM_EVENTS)
target_compile_definitions(verbs-tests PRIVATE $<$<BOOL:${HAVE_IBV_WR_FLUSH}>:HAVE_IBV_WR_FLUSH>
  $<$<BOOL:${HAVE_NEW_CM_EVENTS}>:HAVE_NEW_CM_EVENTS> $<$<BOOL:${HAVE_RELEASE_65}>:HAVE_RELEASE_65>)

add_executable(transport-tests transport/network.c transport/reliability.c)
target_link_libraries(transport-tests PRIVATE lower-layers PkgConfig::CMOCKA PkgConfig::IBVERBS)
target_link_options(transport-tests PRIVATE LINKER:--wrap=clock_gettime)

add_executable(icrc-tests transport/icrc.c)
target_link_libraries(icrc-tests PRIVATE lower-layers PkgConfig::CMOCKA deflate)

add_executable(fabric-tests fabric/platform.c fabric/quotas.c)
target_link_libraries(fabric-tests PRIVATE fabric PkgConfig::CMOCKA)

# Every test has both cores to itself, and a time limit.
function(softhfi_test name seconds)
  add_test(NAME ${name} COMMAND ${ARGN} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES TIMEOUT ${seconds} RUN_SERIAL ON)
endfunction()

set(embedded ${CMAKE_CURRENT_SOURCE_DIR}/on-own-fabric $<TARGET_FILE:softhfi>)
set(verbs $<TARGET_FILE:verbs-tests>)
set(trust $<TARGET_FILE:trust-tests>)
set(pytest /usr/bin/python3 -B -m pytest -q -p no:cacheprovider)
set(tools ${pytest} --timeout=300 tests/tools)

if(SOFTHFI_SANITIZE)
  softhfi_test(verbs-embedded 600 ${embedded} ${verbs} "!(capacity/*)")
  softhfi_test(fabric 300 ${embedded} env SOFTHFI_DEVICES=2 SOFTHFI_PORTS=2
    VERBS_SOFTHFI=$<TARGET_FILE:softhfi> ${verbs} "fabric*")
  softhfi_test(roce 300 tests/on-two-hosts $<TARGET_FILE:softhfi> ${verbs}
    "@(roce/*|sdma/eager*|roce_faults/some_*|roce_echoes/!(no_*)|connections/private_*|errors/a_bad_remote_key|extended/threads_*|manners/*child*|revocation/*_read_*)")
  softhfi_test(soak 300 ${embedded} ${trust} "soak/with*")
  if(NOT SOFTHFI_SANITIZE STREQUAL "thread")
    softhfi_test(transport 300 $<TARGET_FILE:transport-tests>)
    softhfi_test(trust 300 ${embedded} env TRUST_PERCENT=10 ${trust}
      "@(commands|death|exhaustion|hostile|orphans|service_killed)/!(debug_*)")
  endif()
  return()
endif()

# These run in a guest, without ctest.
if(CMAKE_CROSSCOMPILING)
  return()
endif()

foreach(mpi ompi mpich)
  pkg_check_modules(${mpi} REQUIRED IMPORTED_TARGET ${mpi})
  add_executable(${mpi}-check mpi/check.c)
  target_link_libraries(${mpi}-check PRIVATE PkgConfig::${mpi})
  set_target_properties(${mpi}-check PROPERTIES RUNTIME_OUTPUT_DIRECTORY programs)
endforeach()
# Only for clang-tidy: its test builds it with a newer OpenSHMEM.
add_library(shmem-check OBJECT EXCLUDE_FROM_ALL applications/shmem.c)
target_link_libraries(shmem-check PRIVATE PkgConfig::ompi)
file(GLOB misuse_support CONFIGURE_DEPENDS misuse/support*.c)
add_library(misuse-support STATIC ${misuse_support})
file(GLOB misuse_sources CONFIGURE_DEPENDS misuse/*.c)
list(REMOVE_ITEM misuse_sources ${misuse_support})

add_executable(misuse ${misuse_sources})
target_link_libraries(misuse PRIVATE misuse-support PkgConfig::IBVERBS PkgConfig::RDMACM
  Threads::Threads)
set_target_properties(misuse PROPERTIES RUNTIME_OUTPUT_DIRECTORY programs)
add_executable(cable tools/cable.c)
add_executable(group tools/group.c)
target_link_libraries(group PRIVATE PkgConfig::IBVERBS)
add_executable(all-devices tools/all_devices.c)
target_link_libraries(all-devices PRIVATE PkgConfig::IBVERBS)
set_target_properties(all-devices cable group PROPERTIES RUNTIME_OUTPUT_DIRECTORY programs)
softhfi_test(transport 120 $<TARGET_FILE:transport-tests>)
softhfi_test(icrc 120 $<TARGET_FILE:icrc-tests>)
softhfi_test(quotas 120 $<TARGET_FILE:fabric-tests>)
softhfi_test(fuzz 600 scripts/fuzz)
# A model must hold, and must not with any one of these steps taken out.
function(softhfi_model name)
  set(check tests/model/check tests/model/${name}.pml)
  softhfi_test(model-${name} 120 ${check})
  foreach(step ${ARGN})
    softhfi_test(model-${name}-without-${step} 120 ${check} BROKEN_${step})
  endforeach()
endfunction()
softhfi_model(doorbell SECOND_LOOK WRITER_FENCE READER_FENCE HAND_OVER ARMED_LEASE COOLING
  ABSENT_WAITER WAITER_HANDS_OVER)
softhfi_model(revocation VISITOR_FENCE OWNER_FENCE CUT WAIT)
softhfi_test(model-c11 300 tests/model/c11/check)
# The test compiles these itself. This only tells the linters how.
file(GLOB_RECURSE c11_sources CONFIGURE_DEPENDS model/c11/*.c)
add_library(c11-model OBJECT EXCLUDE_FROM_ALL ${c11_sources})

softhfi_test(verbs-embedded 600 ${embedded} ${verbs} "!(capacity/*)")
softhfi_test(capacity-embedded 600 ${embedded} ${verbs} "capacity/*")
softhfi_test(trust-embedded 600 ${embedded} ${trust} "!(large/a_*|limits/module*|*/debug_*)")
softhfi_test(large-embedded 900 ${embedded} ${trust} "large/*")
softhfi_test(verbs-newer-rdma-core 600 tests/with-conda 65 tests/on-newer-rdma-core
  ${PROJECT_BINARY_DIR}/conda)
set(offline tests/in-own-network ${tools})
softhfi_test(releases 600 tests/with-conda 53,65 ${offline} -m "conda and not slow")
softhfi_test(releases-between 600 tests/with-conda 57,59,63,64 ${offline} -m "conda and slow")
set_tests_properties(verbs-newer-rdma-core releases releases-between
  PROPERTIES SKIP_RETURN_CODE 77)
softhfi_test(tools-embedded 900 ${offline} -m "not (conda or roce or slow)")
softhfi_test(tools-slow 1800 ${offline} -m "slow and not (application or conda or roce)")
softhfi_test(applications-conda 1800 tests/with-conda openmpi=5,mpich=5 ${offline}
  -k test_applications_conda)
softhfi_test(applications-debian 1800 tests/with-servers applications ${offline}
  -k test_applications_debian)
set_tests_properties(applications-conda PROPERTIES SKIP_RETURN_CODE 77)
set_tests_properties(applications-conda applications-debian PROPERTIES LABELS slow)
softhfi_test(roce-embedded 600 ${offline} -m "roce and not slow")
softhfi_test(roce-every-size 600 ${offline} -m "roce and slow")
set(module_tools ${tools} --back-end=module -m "not (stack or roce or kverbs or guests)")
set(module_roce ${tools} --back-end=module -m "roce and not stack")
# The module is unloaded by the last.
set(in_turn sh -c "\"$0\" \"$1\" && \"$0\" 'orphans/*'" ${trust})
# Debian's 6.1 has no /dev/udmabuf.
set(features_6.12 VERBS_DMABUF=1)
foreach(kernel 6.1 6.12)
  set(guest scripts/guest --kernel ${kernel})
  softhfi_test(verbs-linux-${kernel} 900 ${guest} env ${features_${kernel}} ${verbs} "!(capacity/*)")
  softhfi_test(tools-whole-linux-${kernel} 1800 ${guest} ${module_tools})
  softhfi_test(roce-whole-linux-${kernel} 1800 ${guest} ${module_roce})
  softhfi_test(trust-whole-linux-${kernel} 1800 ${guest} ${in_turn}
    "!(large/*|orphans/*|service_*|*/debug_*)")
endforeach()
# What only the module has.
softhfi_test(tools-linux-6.12 900 scripts/guest ${module_tools} -k test_module)
softhfi_test(checks-linux-6.12 900 scripts/guest --fast ${module_tools}
  -k "test_live_faults or (test_misuse and (stale or fork or flight or arming or legal))")
softhfi_test(stacks-linux-6.12 2400 scripts/guest --fast --timeout 2300 ${tools} --back-end=module
  -m stack)
softhfi_test(capacity-linux-6.12 600 scripts/guest --fast ${verbs} "capacity/*")

softhfi_test(trust-linux-6.12 900 scripts/guest env TRUST_PERCENT=10 ${in_turn}
  "@(@(commands|death|exhaustion|hostile|limits)/!(debug_*)|habits/set_up*)")
softhfi_test(large-linux-6.12 1800 scripts/guest --fast ${trust} "large/*")

# With KASAN, lockdep and kmemleak. The first to run builds the kernel.
set(guest scripts/guest --kernel debug --timeout 3000)
softhfi_test(verbs-debug-kernel 3600 ${guest} ${verbs} "!(capacity/*)")
softhfi_test(trust-debug-kernel 3600 ${guest} env TRUST_PERCENT=5 ${in_turn}
  "@(commands|death|exhaustion|habits|hostile)/*")
softhfi_test(tools-debug-kernel 3600 ${guest} ${tools} --back-end=module -m "not (stack or kverbs)"
  -k "(test_module or test_roce_device or test_capture or test_subnet) and not other_users")

# softhfi_kverbs. By default, its verbs and NVMe.
set(with_storage tests/with-servers storage)
set(kverbs ${pytest} --timeout=900 --back-end=module tests/tools/test_kernel_verbs.py
  tests/tools/test_storage.py)
softhfi_test(kverbs-linux-6.12 900 ${with_storage} scripts/guest --fast ${kverbs} -k
  "test_kernel_verbs or rdma_show or (infiniband and reset) or (roce and every_size)")
foreach(kernel 6.1 6.12 debug)
  softhfi_test(kverbs-whole-linux-${kernel} 3600 ${with_storage} scripts/guest --kernel ${kernel}
    --timeout 3000 ${kverbs})
  softhfi_test(two-guests-linux-${kernel} 3600 ${with_storage} ${pytest} --back-end=module
    --kernel ${kernel} tests/tools/test_two_guests.py)
  set_tests_properties(kverbs-whole-linux-${kernel} two-guests-linux-${kernel} PROPERTIES LABELS slow)
endforeach()

# Under emulation, these outlast their time limits or the machine's memory.
set(too_large "service_crowd/of_256*|service_manners/a_users_processes_share*")
set(arm64 tests/on-arm64 tests/on-own-fabric build/bin/softhfi env)
softhfi_test(verbs-arm64 3600 ${arm64} VERBS_DMABUF=1 build/tests/verbs-tests "!(capacity/*)")
softhfi_test(trust-arm64 3600 ${arm64} TRUST_PERCENT=5 build/tests/trust-tests
  "!(large/*|limits/*|*/debug_*|${too_large})")
softhfi_test(transport-arm64 3600 tests/on-arm64 sh -c
  "cd build/tests && ./transport-tests && ./icrc-tests && ./fabric-tests")
set_tests_properties(verbs-arm64 trust-arm64 transport-arm64 PROPERTIES LABELS slow)

softhfi_test(packages 3600 ${pytest} --timeout=1800 tests/packages -k "not test_systems")
softhfi_test(systems 3600 ${pytest} --timeout=1800 tests/packages -k test_systems)
set_tests_properties(packages systems releases-between verbs-newer-rdma-core tools-slow roce-every-size
  capacity-embedded large-embedded checks-linux-6.12
  verbs-linux-6.1 stacks-linux-6.12 capacity-linux-6.12 large-linux-6.12
  tools-whole-linux-6.1 tools-whole-linux-6.12 roce-whole-linux-6.1 roce-whole-linux-6.12
  trust-whole-linux-6.1 trust-whole-linux-6.12
  verbs-debug-kernel trust-debug-kernel tools-debug-kernel PROPERTIES LABELS slow)
