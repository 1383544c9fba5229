// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Usage: iser URL FILE
 * Writes FILE to the start of an iSCSI disk, reads it back, and compares. Its
 * length must be a multiple of 256 KiB.
 */
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <vector>

#include <iscsi/iscsi.h>
#include <iscsi/scsi-lowlevel.h>

constexpr int BLOCK = 512, PIECE = 256 << 10;

static iscsi_context *iscsi;

static void require(bool condition, const char *what)
{
	if (condition)
		return;
	std::fprintf(stderr, "%s failed. %s\n", what, iscsi_get_error(iscsi));
	std::exit(EXIT_FAILURE);
}

static void finish(scsi_task *task, const char *what)
{
	require(task && task->status == SCSI_STATUS_GOOD, what);
	scsi_free_scsi_task(task);
}

static void write_and_read(int lun, size_t block, std::vector<char> &piece)
{
	std::vector<char> copy(PIECE);
	scsi_iovec from = { piece.data(), PIECE }, to = { copy.data(), PIECE };

	finish(iscsi_write16_iov_sync(iscsi, lun, block, nullptr, PIECE, BLOCK,
				      0, 0, 0, 0, 0, &from, 1),
	       "Writing");
	finish(iscsi_read16_iov_sync(iscsi, lun, block, PIECE, BLOCK, 0, 0, 0,
				     0, 0, &to, 1),
	       "Reading");
	require(copy == piece, "The comparison");
}

int main(int argc, char **argv)
{
	std::vector<char> piece(PIECE);
	size_t done = 0;

	if (argc != 3)
		return 2;
	iscsi = iscsi_create_context("iqn.2000-01.test:client");
	iscsi_url *url = iscsi_parse_full_url(iscsi, argv[1]);

	require(url, "Parsing the URL");
	iscsi_set_session_type(iscsi, ISCSI_SESSION_NORMAL);
	require(!iscsi_full_connect_sync(iscsi, url->portal, url->lun),
		"Logging in");
	for (std::ifstream file(argv[2]); file.read(piece.data(), PIECE);
	     done += PIECE)
		write_and_read(url->lun, done / BLOCK, piece);
	std::printf("%zu bytes are right\n", done);

	/* libiscsi 1.19 would free the context under a thread of its own. */
	return 0;
}
