// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "mads.h"

const char sample_topology[] =
	"# Initiated from node 0002c903000f44d0 port 0002c903000f44d1\n"
	"\n"
	"vendid=0x2c9\n"
	"devid=0xcb20\n"
	"sysimgguid=0x2c9020041e098\n"
	"switchguid=0x2c9020041e098(2c9020041e098)\n"
	"Switch\t18 \"S-0002c9020041e098\"\t\t# \"leaf0\" enhanced port 0 lid 3 lmc 0\n"
	"[1][ext 7]\t\"H-0002c903000f44d0\"[1](2c903000f44d1) \t# \"h0 HCA-1\" lid 4 4xFDR10\n"
	"[2]\t\"spine\"[1]\t\t# \"spine\" lid 2 12xHDR\n"
	"[17]\t\"leaf1\"[4]\n"
	"\n"
	"caguid=0x2c903000f44d0\n"
	"Ca\t2 \"H-0002c903000f44d0\"\t\t# \"h0 HCA-1\"\n"
	"[1](2c903000f44d1) \t\"S-0002c9020041e098\"[1]\t# lid 4 lmc 1 \"leaf0\" lid 3 4xFDR10\n"
	"[2] \"leaf1\"[3]\n"
	"\n"
	"Switch 4 \"spine\"\n"
	"[2] \"leaf1\"[2] w=4 s=2 e=0\n"
	"[3] \"router\"[1]\n"
	"\n"
	"Switch 4 \"leaf1\"\n"
	"[1] \"h1\"[1]\n"
	"\n"
	"Rt 1 \"router\"\n"
	"Hca 1 \"h1\"\n";

static uint64_t few_bits(struct input *input, size_t size)
{
	uint64_t mask = take(input, size);

	return take(input, size) & mask;
}

static void set_some(uint8_t *bytes, size_t size, struct input *input)
{
	for (unsigned int count = below(input, 8); count; count--) {
		size_t at = below(input, size);

		bytes[at] = one_in(input, 2) ? below(input, 6) : take(input, 1);
	}
}

static void make_smp(struct shfi_smp *smp, struct input *input)
{
	SHFI_PUT(smp->header.attribute,
		 one_in(input, 4) ? ONE_OF(input, SHFI_PORT_INFO, SHFI_SM_INFO,
					   SHFI_FDR10_PORT_INFO, SHFI_NOTICE) :
				    SHFI_NODE_DESCRIPTION + below(input, 12));
	SHFI_PUT(smp->header.modifier,
		 about(input,
		       ONE_OF(input, below(input, 5), below(input, 5) << 16,
			      SHFI_FIRST_MULTICAST_LID / 64 - 1)));
	SHFI_PUT(smp->m_key, one_in(input, 16));
	SHFI_PUT(smp->dr_slid,
		 one_in(input, 8) ? below(input, 9) : SHFI_PERMISSIVE_LID);
	SHFI_PUT(smp->dr_dlid,
		 one_in(input, 8) ? below(input, 9) : SHFI_PERMISSIVE_LID);
	SHFI_PUT(smp->header.status, one_in(input, 16) ? SHFI_SMP_RETURNS : 0);
	smp->header.hop_count = about(input, below(input, 4));
	for (int hop = 1; hop < 4; hop++)
		smp->initial_path[hop] = smp->return_path[hop] =
			1 + below(input, 3);
	set_some(smp->data, sizeof(smp->data), input);
}

static void make_query(struct shfi_sa_mad *mad, struct input *input)
{
	mad->rmpp.header.class_version = SHFI_SA_VERSION;
	mad->rmpp.header.method = ONE_OF(input, SHFI_MAD_GET,
					 SHFI_MAD_GET_TABLE, SHFI_MAD_SET,
					 SHFI_MAD_DELETE);
	SHFI_PUT(mad->rmpp.header.attribute,
		 ONE_OF(input, SHFI_PATH_RECORD, SHFI_PATH_RECORD,
			SHFI_MEMBER_RECORD, SHFI_CLASS_PORT_INFO,
			SHFI_NODE_RECORD, SHFI_PORT_INFO_RECORD,
			SHFI_SWITCH_INFO_RECORD, SHFI_SM_INFO_RECORD,
			SHFI_LINK_RECORD, SHFI_SERVICE_RECORD));
	SHFI_PUT(mad->components, few_bits(input, 3));
	mad->data[0] = ONE_OF(input, 0, 0xff);
	set_some(mad->data, sizeof(struct shfi_path_record), input);
}

void make_mad(struct shfi_mad_address *address, void *mad, uint32_t port,
	      struct input *input)
{
	struct shfi_mad_header *header = memset(mad, 0, SHFI_MAD_SIZE);

	*address = (struct shfi_mad_address){
		.port = port,
		.lid = about(input, ONE_OF(input, below(input, 9), 33))
	};
	garble(input, &address->lid,
	       sizeof(*address) - offsetof(struct shfi_mad_address, lid));
	header->base_version = header->class_version = 1;
	header->method = ONE_OF(input, SHFI_MAD_GET, SHFI_MAD_SET, SHFI_MAD_SET,
				take(input, 1));
	header->class = ONE_OF(input, SHFI_CLASS_DIRECTED_ROUTE,
			       SHFI_CLASS_LID_ROUTED, SHFI_CLASS_SA,
			       SHFI_CLASS_PERFORMANCE,
			       SHFI_CLASS_FIRST_WITH_OUI);
	if (shfi_class_is_smp(header->class)) {
		make_smp(mad, input);
	} else if (header->class == SHFI_CLASS_SA) {
		make_query(mad, input);
	} else {
		SHFI_PUT(header->attribute, ONE_OF(input, SHFI_PMA_COUNTERS,
						   SHFI_PMA_COUNTERS_EXTENDED,
						   SHFI_CLASS_PORT_INFO));
		set_some((uint8_t *)mad + 64, 4, input);
	}
	garble(input, mad, SHFI_MAD_SIZE);
}

void make_port_change(struct shfi_port_change *change, struct input *input)
{
	static const char *const names[] = { "", "switch", "leaf0", "h*",
					     "0x2c903000f44d0" };

	memset(change, 0, sizeof(*change));
	snprintf(change->node, sizeof(change->node), "%s",
		 names[below(input, ARRAY_SIZE(names))]);
	change->number = about(input, ONE_OF(input, 1, 1, 2, 0));
	change->mask = few_bits(input, 2);
	change->to.lid = about(input, ONE_OF(input, 8, 0x10000));
	change->to.lmc = below(input, 10);
	change->to.state = below(input, 6);
	change->to.width = take(input, 1);
	change->to.speed = take(input, 2);
	change->to.mtu = below(input, 8);
	change->to.is_unplugged = below(input, 2);
	garble(input, change, sizeof(*change));
}
