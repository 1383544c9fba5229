// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The file. It holds whole records whenever a client has been answered. */
#include <errno.h>
#include <pcap/pcap.h>
#include <unistd.h>

#include "capture.h"

#define SNAPSHOT_LENGTH 65535

char shfi_complaint[SHFI_ANSWER_SIZE];

static pcap_dumper_t *dumper;
static const char *file_name;
static int64_t whole_size;

static bool flush(void)
{
	FILE *stream = pcap_dump_file(dumper);
	int err;

	if (!pcap_dump_flush(dumper) && !ferror(stream)) {
		whole_size = pcap_dump_ftell64(dumper);
		return true;
	}
	err = errno;
	if (ftruncate(fileno(stream), whole_size))
		err = errno;
	return shfi_complain("%s: %s", file_name, strerror(err));
}

bool shfi_file_open(int fd, const char *name)
{
	static pcap_t *format;
	char path[32];

	file_name = name;
	whole_size = lseek(fd, 0, SEEK_END);
	format = pcap_open_dead(DLT_ERF, SNAPSHOT_LENGTH);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	dumper = format ? pcap_dump_open_append(format, path) : NULL;
	if (!dumper)
		return shfi_complain(
			"%s holds something other than a capture of softhfi's, and is left as it is",
			name);
	return flush();
}

void shfi_file_write(const struct shfi_captured_packet *captured)
{
	uint8_t frame[SHFI_MOST_FRAMED];
	struct pcap_pkthdr header;

	if (*shfi_complaint)
		return;
	header.ts.tv_sec = (time_t)(captured->record.time / SHFI_NS_PER_SECOND);
	header.ts.tv_usec =
		(long)(captured->record.time % SHFI_NS_PER_SECOND / 1000);
	header.len = header.caplen = shfi_frame(frame, captured);
	pcap_dump((u_char *)dumper, &header, frame);
	flush();
}
