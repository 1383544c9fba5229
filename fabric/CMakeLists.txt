# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
# The part that concerns one context alone, which the preload has too.
add_library(fabric-context OBJECT numbers.c resources.c table.c)

# Making and reading a subnet, which the preload and the command do too.
add_library(subnet STATIC subnet/layout.c subnet/names.c subnet/rmpp.c subnet/route.c subnet/sma.c
  subnet/topology.c)

add_library(fabric STATIC blocks.c context.c control.c device.c endpoint.c link.c multicast.c port.c
  quota.c report.c steering.c udp.c udp_mad.c xrc.c
  subnet/cable.c subnet/change.c subnet/delivery.c subnet/manager.c subnet/pma.c subnet/sa.c
  subnet/sa_groups.c subnet/sa_paths.c subnet/sma_set.c subnet/traffic.c
  $<TARGET_OBJECTS:fabric-context>)
target_link_libraries(fabric PUBLIC subnet deflate)
