// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Reads a topology file, as ibnetdiscover writes it or as people write it for ibsim. The first pass
 * takes the nodes, and the second the cables between them.
 *
 *	switchguid=0x2c9020041e098(2c9020041e098)
 *	Switch	36 "S-0002c9020041e098"		# "leaf0" enhanced port 0 lid 3 lmc 0
 *	[1]	"H-0002c903000f44d0"[1](2c903000f44d1)	# "h0 HCA-1" lid 4 4xEDR
 *
 *	Hca 2 "h1"
 *	[1] "leaf0"[2] w=4
 */
#include "subnet.h"

/* A power of two, with room to spare for the nodes, and then for the GUIDs. */
#define ID_BUCKETS (2 * SHFI_MAX_NODES)
#define GUID_BUCKETS 65536
#define MOST_NAME 64

struct reader {
	const char *at, *end; /* what is left of the line */
	const char *next_line, *end_of_file;
	__u32 line;
	struct shfi_topology_error *error;

	struct shfi_subnet *subnet; /* in the second pass */
	struct shfi_subnet_node *node; /* of the current record, or NULL */
	struct shfi_subnet_node
		coming; /* what the lines above a node's own have said */
	__u64 initiator; /* the GUID of the node that ibnetdiscover ran on */
	__u32 count, places;
	/* Each bucket has an index plus one. */
	__u16 by_id[ID_BUCKETS], by_guid[GUID_BUCKETS];
	bool has_own_guid[SHFI_MAX_SUBNET_PORTS];
	__u32 lines[SHFI_MAX_NODES];
	struct shfi_subnet_node nodes[SHFI_MAX_NODES];
};

/* Returns false. */
#define fail(reader, ...)                                               \
	(snprintf((reader)->error->text, sizeof((reader)->error->text), \
		  __VA_ARGS__),                                         \
	 (reader)->error->line = (reader)->line, false)

/* Words */

static bool next_line(struct reader *reader)
{
	const char *end = reader->next_line;

	if (end == reader->end_of_file)
		return false;
	reader->at = end;
	while (end < reader->end_of_file && *end != '\n' && *end != '\r')
		end++;
	reader->end = end;
	end += end < reader->end_of_file && *end == '\r';
	end += end < reader->end_of_file && *end == '\n';
	reader->next_line = end;
	reader->line++;
	return true;
}

/* Skips blanks, and returns the next character, or zero at the end of the line. */
static char peek(struct reader *reader)
{
	while (reader->at < reader->end && (unsigned char)*reader->at <= ' ')
		reader->at++;
	return reader->at < reader->end ? *reader->at : '\0';
}

static bool take(struct reader *reader, const char *word)
{
	size_t length = strlen(word);

	if (!peek(reader) || (size_t)(reader->end - reader->at) < length ||
	    strncasecmp(reader->at, word, length) != 0)
		return false;
	reader->at += length;
	return true;
}

static size_t word_length(struct reader *reader)
{
	const char *end;

	peek(reader);
	for (end = reader->at; end < reader->end && (unsigned char)*end > ' ';)
		end++;
	return end - reader->at;
}

static bool fail_at_word(struct reader *reader, const char *wanted)
{
	size_t length = word_length(reader);

	if (!length)
		return fail(reader, "the line ends where %s should be", wanted);
	return fail(reader, "'%.*s' stands where %s should be",
		    length < 40 ? (int)length : 40, reader->at, wanted);
}

static unsigned int value_of(char digit)
{
	if (digit >= '0' && digit <= '9')
		return digit - '0';
	digit |= 'a' - 'A';
	return digit >= 'a' && digit <= 'f' ? digit - 'a' + 10 : 16;
}

/* Takes nothing, and returns false, unless there is a number of at most @most. */
static bool take_number(struct reader *reader, unsigned int base, __u64 most,
			__u64 *number)
{
	const char *start = reader->at, *digits;
	bool fits = true;

	if (take(reader, "0x"))
		base = 16;
	*number = 0;
	for (digits = reader->at;
	     reader->at < reader->end && value_of(*reader->at) < base;
	     reader->at++)
		fits &= !__builtin_mul_overflow(*number, (__u64)base, number) &&
			!__builtin_add_overflow(
				*number, (__u64)value_of(*reader->at), number);
	if (fits && reader->at != digits && *number <= most)
		return true;
	reader->at = start;
	return false;
}

/* A description may itself hold quotes, so with @is_greedy it goes on to the line's last. */
static bool take_quoted(struct reader *reader, bool is_greedy,
			char name[SHFI_NAME_SIZE])
{
	const char *close = NULL;

	if (!take(reader, "\""))
		return fail_at_word(reader, "a name in double quotes");
	for (const char *at = reader->at;
	     at < reader->end && (is_greedy || !close); at++)
		if (*at == '"')
			close = at;
	if (!close)
		return fail(reader, "a name has no closing quote");
	if (close - reader->at > MOST_NAME)
		return fail(reader, "a name is longer than %d bytes",
			    MOST_NAME);
	memset(name, 0, SHFI_NAME_SIZE);
	for (; reader->at < close; reader->at++)
		*name++ = (unsigned char)*reader->at < ' ' ? ' ' : *reader->at;
	reader->at++;
	return true;
}

static bool take_comment_or_end(struct reader *reader)
{
	return !peek(reader) || take(reader, "#") ||
	       fail_at_word(reader, "a comment or the end of the line");
}

/* Nodes */

static __u64 hash(const void *data, size_t size)
{
	__u64 sum = 0xcbf29ce484222325ULL;

	for (const __u8 *byte = data; size--; byte++)
		sum = (sum ^ *byte) * 0x100000001b3ULL;
	return sum;
}

__u64 shfi_topology_hash(const char *text, size_t size)
{
	return hash(text, size) | 1;
}

static __u16 *bucket_of_id(struct reader *reader, const char *id)
{
	__u32 at = hash(id, strlen(id)) % ID_BUCKETS;

	while (reader->by_id[at] &&
	       strcmp(reader->nodes[reader->by_id[at] - 1].id, id) != 0)
		at = (at + 1) % ID_BUCKETS;
	return &reader->by_id[at];
}

static void put_guid(__be64 *guid, __u64 value)
{
	shfi_put_be((__u8 *)guid, sizeof(*guid), value);
}

/* An id such as "H-0002c903000f44d0" holds it. Otherwise it is made up, with room for the ports'. */
static __u64 guid_for(const struct reader *reader, const char *id)
{
	__u64 guid = 0;
	int digits = 0;

	for (id += id[0] && id[1] == '-' ? 2 : strlen(id); value_of(*id) < 16;
	     id++, digits++)
		guid = guid << 4 | value_of(*id);
	return digits == 16 && !*id && guid ?
		       guid :
		       (__u64)SHFI_OUI << 40 | (reader->count + 1) << 8 | 1;
}

/* Returns false if the line is no setting, and true with @*is_good if it is one. */
static bool take_setting(struct reader *reader, bool *is_good)
{
	struct shfi_subnet_node *node = &reader->coming;
	__u64 value = 0;

	if (take(reader, "vendid=")) {
		*is_good = take_number(reader, 16, 0xffffff, &value);
		node->vendor = value;
	} else if (take(reader, "devid=")) {
		*is_good = take_number(reader, 16, 0xffff, &value);
		node->device_id = value;
	} else if (take(reader, "sysimgguid=")) {
		*is_good = take_number(reader, 16, ~0ULL, &value);
		put_guid(&node->system_guid, value);
	} else if (take(reader, "switchguid=") || take(reader, "caguid=") ||
		   take(reader, "hcaguid=") || take(reader, "rtguid=")) {
		*is_good = take_number(reader, 16, ~0ULL, &value);
		put_guid(&node->guid, value);
	} else {
		return false;
	}
	*is_good = *is_good || fail_at_word(reader, "a hexadecimal number");
	return true;
}

static __u8 take_type(struct reader *reader)
{
	if (take(reader, "Switch"))
		return SHFI_NODE_SWITCH;
	if (take(reader, "Hca") || take(reader, "Ca"))
		return SHFI_NODE_CA;
	return take(reader, "Router") || take(reader, "Rt") ? SHFI_NODE_ROUTER :
							      0;
}

/* As far as the end of its description. */
static bool take_node(struct reader *reader, struct shfi_subnet_node *node)
{
	__u64 ports;

	if (!take_number(reader, 10, SHFI_MAX_SWITCH_PORTS, &ports) || !ports)
		return fail_at_word(reader, "a number of ports from 1 to 254");
	node->ports = node->room = ports;
	if (!take_quoted(reader, false, node->id) ||
	    !take_comment_or_end(reader))
		return false;
	if (peek(reader) == '"')
		return take_quoted(reader, true, node->description);
	memcpy(node->description, node->id, sizeof(node->id));
	return true;
}

static bool add_node(struct reader *reader, __u8 type)
{
	struct shfi_subnet_node *node = &reader->coming;
	__u16 *bucket;

	if (!take_node(reader, node))
		return false;
	node->type = type;
	node->has_enhanced_port_0 = take(reader, "enhanced");
	reader->places += node->ports + (type == SHFI_NODE_SWITCH);
	if (reader->count == SHFI_MAX_NODES ||
	    reader->places > SHFI_MAX_SUBNET_PORTS)
		return fail(reader,
			    "a subnet may have at most %d nodes and %d ports",
			    SHFI_MAX_NODES, SHFI_MAX_SUBNET_PORTS);
	bucket = bucket_of_id(reader, node->id);
	if (*bucket)
		return fail(reader, "\"%s\" is already the id of line %u",
			    node->id, reader->lines[*bucket - 1]);
	if (!node->guid)
		put_guid(&node->guid, guid_for(reader, node->id));
	if (!node->vendor && !node->device_id) {
		node->vendor = SHFI_OUI;
		node->device_id = SHFI_PART_ID;
		node->system_guid = node->system_guid ?: node->guid;
	}
	reader->lines[reader->count] = reader->line;
	reader->nodes[reader->count] = *node;
	*bucket = ++reader->count;
	memset(node, 0, sizeof(*node));
	return true;
}

static bool read_nodes(struct reader *reader)
{
	bool is_good = true;
	__u8 type;

	while (is_good && next_line(reader)) {
		/* The last three are the headings of "ibnetdiscover -g". */
		if (take(reader, "# Initiated from node"))
			take_number(reader, 16, ~0ULL, &reader->initiator);
		else if (!peek(reader) || take(reader, "#") ||
			 take_setting(reader, &is_good) ||
			 take(reader, "Chassis") ||
			 take(reader, "Non-Chassis") ||
			 take(reader, "Hostname:"))
			continue;
		else if ((type = take_type(reader)))
			is_good = add_node(reader, type);
		else if (peek(reader) != '[')
			return fail_at_word(
				reader,
				"Switch, Ca, Hca, Rt, or a port in brackets");
		else if (!reader->count)
			return fail(reader, "a port comes before any node");
	}
	return is_good;
}

/* Cables */

/* A dump has no GUID for a port without a cable. Those of an adapter's ports are consecutive. */
static void set_port_guid(struct reader *reader,
			  const struct shfi_subnet_node *node, __u32 index,
			  __u64 guid)
{
	reader->has_own_guid[index] = true;
	for (__u32 port = node->first_port;
	     port < node->first_port + node->ports; port++)
		if (port == index || !reader->has_own_guid[port])
			put_guid(&reader->subnet->ports[port].guid,
				 guid + port - index);
}

/* "[3]", which "[ext 7]" and a GUID in parentheses may follow. */
static bool take_port(struct reader *reader,
		      const struct shfi_subnet_node *node, __u32 *index)
{
	__u64 value;

	if (!take(reader, "[") || !take_number(reader, 10, ~0ULL, &value) ||
	    !take(reader, "]"))
		return fail_at_word(reader, "a port's number in brackets");
	if (!value || value > node->ports)
		return fail(reader, "\"%s\" has the ports 1 to %u, and no %llu",
			    node->id, node->ports, (unsigned long long)value);
	*index = shfi_node_port(node, value);
	if (take(reader, "[ext") &&
	    (!take_number(reader, 10, ~0ULL, &value) || !take(reader, "]")))
		return fail_at_word(reader, "an external port's number");
	if (!take(reader, "("))
		return true;
	if (!take_number(reader, 16, ~0ULL, &value) || !take(reader, ")"))
		return fail_at_word(reader, "a port's GUID in parentheses");
	if (node->type != SHFI_NODE_SWITCH && value)
		set_port_guid(reader, node, *index, value);
	return true;
}

/* "lid 4 lmc 0", if that comes next. */
static bool take_lids(struct reader *reader, struct shfi_subnet_port *port)
{
	__u64 lid, lmc = 0;

	if (!take(reader, "lid "))
		return true;
	if (!take_number(reader, 10, SHFI_PERMISSIVE_LID, &lid))
		return fail_at_word(reader, "a LID");
	if (take(reader, "lmc") && !take_number(reader, 10, SHFI_MAX_LMC, &lmc))
		return fail_at_word(reader, "an LMC from 0 to 7");
	/* A port that no manager has reached may show the permissive LID. */
	port->lid = shfi_lid_is_long(lid) ? 0 : lid;
	port->lmc = lmc;
	return true;
}

/* ibsim's "w=4 s=2" and "e=2". */
static bool take_options(struct reader *reader, __u8 *width, __u16 *speed)
{
	char lanes[8];
	__u64 value;

	for (;;) {
		if (take(reader, "w=")) {
			if (!take_number(reader, 10, 12, &value) ||
			    !(*width = shfi_width_named(
				      lanes,
				      snprintf(lanes, sizeof(lanes), "%ux",
					       (unsigned int)value))))
				return fail(reader,
					    "w= takes 1, 2, 4, 8 or 12");
		} else if (take(reader, "s=")) {
			if (!take_number(reader, 10, 7, &value) || !value)
				return fail(reader, "s= takes 1, 2 or 4");
			*speed = 1U << (31 - __builtin_clz(value));
		} else if (take(reader, "e=")) {
			if (!take_number(reader, 10, 15, &value))
				return fail(reader, "e= takes 0, 1, 2, 4 or 8");
			if (value)
				*speed = SHFI_SPEED_FDR
					 << (31 - __builtin_clz(value));
		} else {
			return true;
		}
	}
}

/* A word such as "4xEDR", after the comment's last quote. Other words are people's remarks. */
static void take_rate(struct reader *reader, __u8 *width, __u16 *speed)
{
	for (const char *at = reader->at; at < reader->end; at++)
		if (*at == '"')
			reader->at = at + 1;
	for (size_t length; (length = word_length(reader));
	     reader->at += length) {
		for (size_t split = 2; split <= 3 && split < length; split++) {
			__u8 its_width = shfi_width_named(reader->at, split);
			__u16 its_speed = shfi_speed_named(reader->at + split,
							   length - split);

			if (its_width && its_speed) {
				*width = its_width;
				*speed = its_speed;
			}
		}
	}
}

static bool check_free(struct reader *reader, __u32 index, __u32 wanted)
{
	const struct shfi_subnet *subnet = reader->subnet;
	__u32 peer = subnet->ports[index].peer;

	if (peer == SHFI_NO_PORT || peer == wanted)
		return true;
	return fail(reader, "\"%s\"[%u] already has a cable to \"%s\"[%u]",
		    shfi_node_of(subnet, index)->id,
		    subnet->ports[index].number, shfi_node_of(subnet, peer)->id,
		    subnet->ports[peer].number);
}

static bool add_cable(struct reader *reader)
{
	struct shfi_subnet *subnet = reader->subnet;
	char id[SHFI_NAME_SIZE];
	__u32 near = 0, far = 0, found;
	__u16 speed;
	__u8 width;

	if (!take_port(reader, reader->node, &near) ||
	    !take_quoted(reader, false, id))
		return false;
	found = *bucket_of_id(reader, id);
	if (!found)
		return fail(reader, "no node has the id \"%s\"", id);
	if (!take_port(reader, shfi_subnet_node(subnet, found - 1), &far) ||
	    !check_free(reader, near, far) || !check_free(reader, far, near))
		return false;
	if (near == far)
		return fail(reader, "a cable leads from a port to itself");
	width = subnet->ports[near].width;
	speed = subnet->ports[near].speed;
	if (!take_options(reader, &width, &speed) ||
	    !take_comment_or_end(reader) ||
	    (reader->node->type != SHFI_NODE_SWITCH &&
	     !take_lids(reader, &subnet->ports[near])))
		return false;
	take_rate(reader, &width, &speed);
	shfi_subnet_add_cable(subnet, near, far);
	shfi_port_set_rate(&subnet->ports[near], width, speed);
	shfi_port_set_rate(&subnet->ports[far], width, speed);
	return true;
}

/* The first pass has seen that the line is good, as far as the end of the description. */
static bool enter_node(struct reader *reader, __u64 port_guid)
{
	struct shfi_subnet_port *port;

	reader->node = reader->node ? reader->node + 1 :
				      shfi_subnet_node(reader->subnet, 0);
	port = &reader->subnet->ports[reader->node->first_port];
	if (!port->is_of_switch)
		return true;
	if (port_guid)
		put_guid(&port->guid, port_guid);
	take_node(reader, &reader->coming);
	return !((take(reader, "enhanced") || take(reader, "base")) &&
		 take(reader, "port 0")) ||
	       take_lids(reader, port);
}

static bool read_cables(struct reader *reader)
{
	__u64 port_guid = 0;
	bool is_good = true;

	while (is_good && next_line(reader)) {
		if (take_setting(reader, &is_good)) {
			if (take(reader, "("))
				take_number(reader, 16, ~0ULL, &port_guid);
		} else if (take_type(reader)) {
			is_good = enter_node(reader, port_guid);
			port_guid = 0;
		} else if (peek(reader) == '[') {
			is_good = add_cable(reader);
		}
	}
	return is_good;
}

/* The whole */

static bool check_guids(struct reader *reader)
{
	const struct shfi_subnet_port *ports = reader->subnet->ports, *port;

	shfi_for_each_port(port, reader->subnet) {
		__u32 at = hash(&port->guid, sizeof(port->guid)) % GUID_BUCKETS;
		__u32 other;

		/* A dump does not say what GUID a port without a cable has. */
		if (port->number &&
		    (port->is_of_switch || port->peer == SHFI_NO_PORT))
			continue;
		while ((other = reader->by_guid[at]) &&
		       ports[other - 1].guid != port->guid)
			at = (at + 1) % GUID_BUCKETS;
		reader->line = reader->lines[port->node];
		if (other)
			return fail(
				reader,
				"a port of this node has the GUID 0x%016llx, as does one of line %u",
				(unsigned long long)shfi_get_be(
					(const __u8 *)&port->guid,
					sizeof(port->guid)),
				reader->lines[ports[other - 1].node]);
		reader->by_guid[at] = port - ports + 1;
	}
	return true;
}

/* The node that the dump was made on, so that it can be made again; or else the first adapter. */
static bool choose_first_host(struct reader *reader)
{
	bool has_one = false;
	__be64 initiator;

	put_guid(&initiator, reader->initiator);
	for (__u32 i = 0; i < reader->count; i++) {
		if (reader->nodes[i].type == SHFI_NODE_SWITCH ||
		    (has_one && reader->nodes[i].guid != initiator))
			continue;
		reader->subnet->first_host = i;
		has_one = true;
	}
	reader->line = 0;
	return has_one || fail(reader, "it has no adapter");
}

/* The built-in SA has to be reached: at the first switch that has a cable, or else at the first such adapter. */
static void choose_home(struct shfi_subnet *subnet)
{
	bool has_switch = false;

	for (__u32 port = subnet->port_count; port--;)
		if (subnet->ports[port].peer != SHFI_NO_PORT &&
		    (subnet->ports[port].is_of_switch || !has_switch)) {
			subnet->home = shfi_end_port(subnet, port);
			has_switch = subnet->ports[port].is_of_switch;
		}
}

static void start_pass(struct reader *reader, const char *text, size_t size)
{
	static const char byte_order_mark[] = "\xef\xbb\xbf";

	reader->line = 0;
	reader->next_line = text;
	reader->end_of_file = text + size;
	if (size >= 3 && !memcmp(text, byte_order_mark, 3))
		reader->next_line += 3;
}

static bool read_all(struct reader *reader, const char *text, size_t size)
{
	if (size > SHFI_MAX_TOPOLOGY_SIZE)
		return fail(reader, "it is longer than %u MiB",
			    SHFI_MAX_TOPOLOGY_SIZE >> 20);
	if (memchr(text, 0, size))
		return fail(
			reader,
			"it is not text in UTF-8; if it is in UTF-16, convert it");
	start_pass(reader, text, size);
	if (!read_nodes(reader))
		return false;
	start_pass(reader, text, size);
	if (!reader->count)
		return fail(reader, "it has no node");
	reader->subnet = shfi_subnet_create(reader->nodes, reader->count);
	if (!reader->subnet)
		return fail(reader, "there is no memory for it");
	reader->subnet->topology = shfi_topology_hash(text, size);
	if (!read_cables(reader))
		return false;
	choose_home(reader->subnet);
	return check_guids(reader) && choose_first_host(reader);
}

struct shfi_subnet *shfi_read_topology(const char *text, size_t size,
				       struct shfi_topology_error *error)
{
	struct reader *reader = shfi_zalloc(sizeof(*reader));
	struct shfi_subnet *subnet;

	*error = (struct shfi_topology_error){ 0, "there is no memory for it" };
	if (!reader)
		return NULL;
	reader->error = error;
	if (!read_all(reader, text, size)) {
		shfi_subnet_free(reader->subnet);
		reader->subnet = NULL;
	}
	subnet = reader->subnet;
	shfi_free(reader);
	return subnet;
}
