// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
import com.sun.jna.LastErrorException;
import com.sun.jna.Library;
import com.sun.jna.Native;
import com.sun.jna.Pointer;
import java.io.ByteArrayOutputStream;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;
import java.util.Random;
import java.util.concurrent.CompletableFuture;

/** Sends bytes from one thread to another over librdmacm's rsockets. */
public class Stream {
    public interface Rsockets extends Library {
        int rsocket(int domain, int type, int protocol);
        int rbind(int socket, byte[] address, int length);
        int rlisten(int socket, int backlog);
        int raccept(int socket, Pointer address, Pointer length);
        int rconnect(int socket, byte[] address, int length);
        long rwrite(int socket, byte[] bytes, long count);
        long rread(int socket, byte[] bytes, long count);
        int rclose(int socket);
    }

    static final int SIZE = 1 << 20;
    static final short AF_INET = 2;
    static final int SOCK_STREAM = 1;
    static final Rsockets RDMA = Native.load("rdmacm", Rsockets.class);
    static final byte[] ADDRESS = ByteBuffer.allocate(16)
        .order(ByteOrder.nativeOrder()).putShort(AF_INET)
        .order(ByteOrder.BIG_ENDIAN).putShort((short) 7471).put(new byte[] {127, 0, 0, 1})
        .array();

    static int checked(long result) {
        if (result < 0)
            throw new LastErrorException(Native.getLastError());
        return (int) result;
    }

    static void send(byte[] message) {
        int socket = checked(RDMA.rsocket(AF_INET, SOCK_STREAM, 0));
        checked(RDMA.rconnect(socket, ADDRESS, ADDRESS.length));
        for (byte[] rest = message; rest.length > 0;) {
            int count = checked(RDMA.rwrite(socket, rest, rest.length));
            rest = Arrays.copyOfRange(rest, count, rest.length);
        }
        checked(RDMA.rclose(socket));
    }

    static byte[] receive(int listener) {
        int socket = checked(RDMA.raccept(listener, null, null));
        var received = new ByteArrayOutputStream();
        var piece = new byte[65536];
        for (int count; (count = checked(RDMA.rread(socket, piece, piece.length))) > 0;)
            received.write(piece, 0, count);
        return received.toByteArray();
    }

    public static void main(String[] arguments) {
        var message = new byte[SIZE];
        new Random().nextBytes(message);
        int listener = checked(RDMA.rsocket(AF_INET, SOCK_STREAM, 0));
        checked(RDMA.rbind(listener, ADDRESS, ADDRESS.length));
        checked(RDMA.rlisten(listener, 1));

        var received = CompletableFuture.supplyAsync(() -> receive(listener));
        send(message);
        if (!Arrays.equals(received.join(), message))
            throw new AssertionError("the bytes differ");
        System.out.println(SIZE + " bytes are right");
    }
}
