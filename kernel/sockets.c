// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* UDP sockets, for the fabric. One that is lent has a file, which owns it. */
#include <linux/file.h>
#include <linux/filter.h>
#include <linux/nsproxy.h>
#include <net/inet_sock.h>
#include <net/sock_reuseport.h>

#include "management.h"

bool shfi_socket_is_for_caller(struct shfi_fabric *fabric)
{
	return net_eq(current->nsproxy->net_ns, shfi_site_net(fabric));
}

int shfi_socket_create(struct shfi_fabric *fabric, int family, bool to_lend,
		       struct shfi_socket **made)
{
	struct socket *socket;
	int err = __sock_create(shfi_site_net(fabric), family, SOCK_DGRAM,
				IPPROTO_UDP, &socket, !to_lend);

	if (err)
		return err;
	*made = (struct shfi_socket *)socket;
	/* It releases the socket on failure. */
	return to_lend ? PTR_ERR_OR_ZERO(sock_alloc_file(socket, 0, NULL)) : 0;
}

void shfi_socket_put(struct shfi_socket *socket)
{
	if (to_socket(socket)->file)
		fput(to_socket(socket)->file);
	else
		sock_release(to_socket(socket));
}

struct shfi_file *shfi_socket_file(struct shfi_socket *socket)
{
	return (struct shfi_file *)get_file(to_socket(socket)->file);
}

int shfi_socket_set(struct shfi_socket *socket, int level, int name, int value)
{
	struct socket *sock = to_socket(socket);

	return (level == SOL_SOCKET ? sock_setsockopt : sock->ops->setsockopt)(
		sock, level, name, KERNEL_SOCKPTR(&value), sizeof(value));
}

/* Only sockets of one owner share a port. */
static void set_owner(struct socket *socket, kuid_t owner)
{
	SOCK_INODE(socket)->i_uid = owner;
	WRITE_ONCE(socket->sk->sk_uid, owner);
}

int shfi_socket_bind(struct shfi_socket *socket,
		     union shfi_socket_address *address, __u32 size)
{
	if (shfi_socket_port(address)) {
		set_owner(to_socket(socket), GLOBAL_ROOT_UID);
		/* What it sent would be routed as root's. */
		to_socket(socket)->sk->sk_shutdown |= SEND_SHUTDOWN;
	}
	return kernel_bind(to_socket(socket), (void *)address, (int)size) ?:
		       inet_sk(to_socket(socket)->sk)->inet_num;
}

bool shfi_socket_unbind(struct shfi_socket *socket)
{
	struct sock *sk = to_socket(socket)->sk;
	bool idle;

	/* Not lock_sock(): its holder could make us wait for ever, in a page fault. */
	spin_lock_bh(&sk->sk_lock.slock);
	idle = !sock_owned_by_user_nocheck(sk);
	if (idle) {
		set_owner(to_socket(socket), INVALID_UID);
		sk->sk_prot->unhash(sk);
	}
	spin_unlock_bh(&sk->sk_lock.slock);
	return idle;
}

int shfi_socket_steer(struct shfi_socket *socket, struct sock_filter *filter,
		      __u16 length)
{
	struct sock_fprog_kern source = { .len = length, .filter = filter };
	struct sock *sk = to_socket(socket)->sk;
	struct bpf_prog *program;
	int err = bpf_prog_create(&program, &source);

	if (err)
		return err;
	lock_sock(sk);
	err = reuseport_attach_prog(sk, program);
	release_sock(sk);
	if (err)
		bpf_prog_destroy(program);
	return err;
}

int shfi_socket_send(struct shfi_socket *socket, struct shfi_udp_control *label,
		     void *data, size_t size)
{
	struct msghdr message = shfi_cmsg_message(label, NULL);
	struct kvec piece = { .iov_base = data, .iov_len = size };
	int sent;

	message.msg_flags = MSG_DONTWAIT;
	sent = kernel_sendmsg(to_socket(socket), &message, &piece, 1, size);
	return min(sent, 0);
}

int shfi_socket_receive(struct shfi_socket *socket,
			struct shfi_udp_control *label, void *data, size_t room)
{
	struct msghdr message = shfi_cmsg_message(shfi_cmsg_clear(label), NULL);
	struct kvec piece = { .iov_base = data, .iov_len = room };
	int size = kernel_recvmsg(to_socket(socket), &message, &piece, 1, room,
				  MSG_DONTWAIT | MSG_TRUNC);

	label->control_size -= message.msg_controllen;
	return size;
}
