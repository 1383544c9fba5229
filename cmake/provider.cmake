# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
# What rdma-core's function of this name does in its own tree.
function(rdma_provider name)
  set(target ${name}-provider)
  add_library(${target} MODULE ${ARGN} compat/private_abi.c)
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${name}-rdmav34
    LIBRARY_OUTPUT_DIRECTORY ${SOFTHFI_LIB})
  target_link_libraries(${target} PRIVATE common PkgConfig::IBVERBS deflate
    Threads::Threads ${CMAKE_DL_LIBS})
  # Its signal and fork handlers must outlast any dlclose().
  target_link_options(${target} PRIVATE LINKER:-z,nodelete)
  if(NOT SOFTHFI_SANITIZE)
    target_link_options(${target} PRIVATE LINKER:-z,defs)
    # The data path crosses every layer.
    set_target_properties(${target} PROPERTIES INTERPROCEDURAL_OPTIMIZATION ON)
    # Packing a header's fields into vector registers takes more instructions than storing them.
    target_compile_options(${target} PRIVATE -fno-tree-slp-vectorize)
  endif()
  install(TARGETS ${target} DESTINATION ${SOFTHFI_INSTALL_LIB})

  # libibverbs asks for a provider by the release in which its private ABI last
  # changed. It has the names of releases to come as well, as their layouts may be
  # known, and a missing file would make libibverbs warn every program on the machine.
  set(releases 33 57 59)
  foreach(release RANGE 64 89)
    list(APPEND releases ${release})
  endforeach()
  file(MAKE_DIRECTORY ${SOFTHFI_LIB})
  foreach(release ${releases})
    set(link ${SOFTHFI_LIB}/lib${name}-rdmav${release}.so)
    file(CREATE_LINK lib${name}-rdmav34.so ${link} SYMBOLIC)
    install(FILES ${link} DESTINATION ${SOFTHFI_INSTALL_LIB})
  endforeach()

  softhfi_install_configuration(${PROJECT_SOURCE_DIR}/cmake/provider.driver.in
    libibverbs.d/${name}.driver)
endfunction()
