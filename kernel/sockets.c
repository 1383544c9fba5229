// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* UDP sockets, for the fabric. A socket that is lent to a process is owned by its struct file. */
#include <linux/file.h>
#include <linux/filter.h>
#include <linux/module.h>
#include <linux/nsproxy.h>
#include <net/inet_sock.h>
#include <net/sock_reuseport.h>

#include "management.h"

bool shfi_socket_is_for_caller(struct shfi_fabric *fabric)
{
	return net_eq(current->nsproxy->net_ns, shfi_pernet_net(fabric));
}

static int create_udp(struct shfi_fabric *fabric, int family,
		      unsigned int flags, struct socket **socket)
{
	return __sock_create(shfi_pernet_net(fabric), family, SOCK_DGRAM,
			     IPPROTO_UDP, socket,
			     !(flags & SHFI_SOCKET_TO_LEND));
}

/*
 * Linux lets sockets share a port by SO_REUSEPORT only if they have the same owner, which is
 * the fsuid that created them. The sockets on port 4791 cannot belong to the users who borrow
 * them. The group outlives any one user, and with share_roce it serves several at once. Also,
 * the owner of a group can bind further sockets into it at will, and so could take packets, or
 * replace the steering filter, without ever having been lent a socket. So root creates them.
 * Only the fsuid differs from the caller's credentials: security modules still see the caller.
 */
static int create_udp_as_root(struct shfi_fabric *fabric, int family,
			      unsigned int flags, struct socket **socket)
{
	struct cred *as_root = prepare_creds();
	const struct cred *caller;
	int err;

	if (!as_root)
		return -ENOMEM;
	as_root->fsuid = GLOBAL_ROOT_UID;
	caller = override_creds(as_root);
	err = create_udp(fabric, family, flags, socket);
	revert_creds(caller);
	put_cred(as_root);
	if (err)
		return err;
	/*
	 * The socket only receives, because what it sent would be routed as root's traffic. On an
	 * unconnected socket this call returns -ENOTCONN, but it takes effect all the same.
	 */
	kernel_sock_shutdown(*socket, SHUT_WR);
	return 0;
}

int shfi_socket_create(struct shfi_fabric *fabric, int family,
		       unsigned int flags, struct shfi_socket **made)
{
	struct socket *socket;
	int err = flags & SHFI_SOCKET_SHARES_PORT ?
			  create_udp_as_root(fabric, family, flags, &socket) :
			  create_udp(fabric, family, flags, &socket);

	if (err)
		return err;
	*made = (struct shfi_socket *)socket;
	if (!(flags & SHFI_SOCKET_TO_LEND))
		return 0;
	/* The file has the caller's own credentials. On failure this releases the socket. */
	return PTR_ERR_OR_ZERO(sock_alloc_file(socket, 0, NULL));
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

int shfi_socket_bind(struct shfi_socket *socket,
		     union shfi_socket_address *address, __u32 size)
{
	return kernel_bind(to_socket(socket), (void *)address, (int)size) ?:
		       inet_sk(to_socket(socket)->sk)->inet_num;
}

/*
 * A former borrower may still hold the socket, so closing our reference would not free the
 * port. Unhashing does, but it also clears inet_num, after which the holder could bind this
 * socket of root's again: into our SO_REUSEPORT group, or into any other of root's. So inet_num
 * is put back. bind() then fails with EINVAL, and connect() and send() do not autobind. Nothing
 * clears the number again, as UDP's unhash and rehash, which disconnecting and closing call,
 * leave an unhashed socket alone.
 */
bool shfi_socket_unbind(struct shfi_socket *socket)
{
	struct sock *sk = to_socket(socket)->sk;
	bool idle;

	/* Not lock_sock(): a borrower could hold that lock for ever, by stalling a page fault. */
	spin_lock_bh(&sk->sk_lock.slock);
	idle = !sock_owned_by_user_nocheck(sk);
	if (idle) {
		u16 port = inet_sk(sk)->inet_num;

		sk->sk_prot->unhash(sk);
		inet_sk(sk)->inet_num = port;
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

int shfi_kernel_udp_send(struct socket *socket, struct shfi_udp_control *cmsg,
			 void *data, size_t size)
{
	struct msghdr message = shfi_cmsg_message(cmsg, NULL);
	struct kvec piece = { .iov_base = data, .iov_len = size };
	int sent;

	message.msg_flags = MSG_DONTWAIT;
	sent = kernel_sendmsg(socket, &message, &piece, 1, size);
	return min(sent, 0);
}
EXPORT_SYMBOL_GPL(shfi_kernel_udp_send);

int shfi_kernel_udp_receive(struct socket *socket,
			    struct shfi_udp_control *cmsg, void *data,
			    size_t room)
{
	struct msghdr message = shfi_cmsg_message(shfi_cmsg_clear(cmsg), NULL);
	struct kvec piece = { .iov_base = data, .iov_len = room };
	int size = kernel_recvmsg(socket, &message, &piece, 1, room,
				  MSG_DONTWAIT | MSG_TRUNC);

	cmsg->control_size -= message.msg_controllen;
	return size;
}
EXPORT_SYMBOL_GPL(shfi_kernel_udp_receive);

u32 shfi_kernel_udp_drops(struct socket *socket)
{
	return shfi_drops_of(socket->sk);
}
EXPORT_SYMBOL_GPL(shfi_kernel_udp_drops);

int shfi_socket_send(struct shfi_socket *socket, struct shfi_udp_control *cmsg,
		     void *data, size_t size)
{
	return shfi_kernel_udp_send(to_socket(socket), cmsg, data, size);
}

int shfi_socket_receive(struct shfi_socket *socket,
			struct shfi_udp_control *cmsg, void *data, size_t room)
{
	return shfi_kernel_udp_receive(to_socket(socket), cmsg, data, room);
}
