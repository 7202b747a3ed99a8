using System.Buffers.Binary;
using System.Net;
using System.Runtime.InteropServices;

namespace TcpKv.Engine.Interop;

/// <summary>One piece of a vectored send, in memory that doesn't move.</summary>
internal readonly record struct IoVector(nint Address, nint Length);

/// <summary>Socket calls on a bare descriptor, none of which blocks. Errors return as <see cref="Errno"/>.</summary>
internal static unsafe partial class LinuxSocket
{
    public const int DontWait = 0x40;
    public const int WaitAll = 0x100;
    public const int NoSignal = 0x4000;
    public const int More = 0x8000;

    private const int SocketLevel = 1;
    private const int Linger = 13;
    private const int PeerName = 28;
    private const int FamilyIPv4 = 2;
    private const int FamilyIPv6 = 10;
    private const int AddressBytes = 28;
    private const int ShutRead = 0;
    private const int ShutWrite = 1;

    public static int Accept(int listener) => Errno.Or(accept4(listener, null, null, Libc.CloseOnExec));

    /// <summary>Two connected Unix sockets, which need no network and no file.</summary>
    /// <exception cref="IOException">The system refused.</exception>
    public static (int, int) CreatePair()
    {
        const int FamilyUnix = 1, Stream = 1;
        int* pair = stackalloc int[2];
        Errno.ThrowIfFailed(Errno.Or(socketpair(FamilyUnix, Stream | Libc.CloseOnExec, 0, pair)), "socketpair");
        return (pair[0], pair[1]);
    }

    public static int Receive(int socket, Span<byte> buffer)
    {
        fixed (byte* bytes = buffer) return Errno.Or(recv(socket, bytes, (nuint)buffer.Length, DontWait));
    }

    /// <summary>With <paramref name="isLast"/>, the kernel holds the bytes for the FIN that follows, and sends one packet.</summary>
    public static int Send(int socket, ReadOnlySpan<byte> buffer, bool isLast)
    {
        fixed (byte* bytes = buffer) return Errno.Or(send(socket, bytes, (nuint)buffer.Length, DontWait | NoSignal | (isLast ? More : 0)));
    }

    public static int Send(int socket, ReadOnlySpan<IoVector> buffers)
    {
        fixed (IoVector* vectors = buffers)
        {
            // struct msghdr: an address and its length, the buffers and their count, control data and its length, flags.
            nint* message = stackalloc nint[] { 0, 0, (nint)vectors, buffers.Length, 0, 0, 0 };
            return Errno.Or(sendmsg(socket, message, DontWait | NoSignal));
        }
    }

    public static void ShutdownSend(int socket) => _ = shutdown(socket, ShutWrite);

    /// <summary>Frees the port at once, while the descriptor stays valid for the loops that still watch it.</summary>
    public static void StopListening(int listener) => _ = shutdown(listener, ShutRead);

    public static void ResetOnClose(int socket)
    {
        int* onWithNoTime = stackalloc int[] { 1, 0 };
        _ = setsockopt(socket, SocketLevel, Linger, onWithNoTime, 2 * sizeof(int));
    }

    public static bool HasUnreadInput(int socket) => (Poll(socket) & EpollEvents.In) != 0;

    public static IPEndPoint? RemoteEndPoint(int socket)
    {
        Span<byte> address = stackalloc byte[AddressBytes];
        return TryGetPeer(socket, address) ? ToEndPoint(address) : null;
    }

    public static IPEndPoint? LocalEndPoint(int socket)
    {
        byte* address = stackalloc byte[AddressBytes];
        int length = AddressBytes;
        return getsockname(socket, address, &length) == 0 ? ToEndPoint(new Span<byte>(address, AddressBytes)) : null;
    }

    /// <summary>True if the kernel filled all of <paramref name="value"/>.</summary>
    public static bool TryGetOption(int socket, int level, int name, Span<byte> value)
    {
        int length = value.Length;
        fixed (byte* bytes = value) return getsockopt(socket, level, name, bytes, &length) == 0 && length == value.Length;
    }

    private static IPEndPoint? ToEndPoint(ReadOnlySpan<byte> address)
    {
        int family = MemoryMarshal.Read<ushort>(address);
        bool isV4 = family == FamilyIPv4;
        if (!isV4 && family != FamilyIPv6) return null;

        IPAddress host = isV4 ? new IPAddress(address[4..8]) : new IPAddress(address[8..24], MemoryMarshal.Read<uint>(address[24..]));
        return new IPEndPoint(host, BinaryPrimitives.ReadUInt16BigEndian(address[2..]));
    }

    // Only SO_PEERNAME still answers after a reset, but emulators lack it. It refuses a buffer that is larger than the address.
    private static bool TryGetPeer(int socket, Span<byte> address)
    {
        int length = address.Length;
        fixed (byte* bytes = address)
        {
            if (getpeername(socket, bytes, &length) == 0) return true;
        }
        return TryGetOption(socket, SocketLevel, PeerName, address) || TryGetOption(socket, SocketLevel, PeerName, address[..16]);
    }

    // poll's flags have the same values as epoll's.
    public static EpollEvents Poll(int socket)
    {
        var entry = new PollEntry { Descriptor = socket, Wanted = (ushort)(EpollEvents.In | EpollEvents.PeerHangUp) };
        return poll(&entry, 1, 0) > 0 ? (EpollEvents)entry.Found : 0;
    }

    [LibraryImport(Libc.Library)]
    private static partial int poll(PollEntry* entries, nuint count, int timeoutMs);

    [LibraryImport(Libc.Library, SetLastError = true)]
    private static partial int accept4(int listener, void* address, int* length, int flags);

    [LibraryImport(Libc.Library, SetLastError = true)]
    private static partial int socketpair(int family, int type, int protocol, int* pair);

    [LibraryImport(Libc.Library, SetLastError = true)]
    private static partial nint recv(int socket, byte* bytes, nuint length, int flags);

    [LibraryImport(Libc.Library, SetLastError = true)]
    private static partial nint send(int socket, byte* bytes, nuint length, int flags);

    [LibraryImport(Libc.Library, SetLastError = true)]
    private static partial nint sendmsg(int socket, nint* message, int flags);

    [LibraryImport(Libc.Library)]
    private static partial int shutdown(int socket, int how);

    [LibraryImport(Libc.Library)]
    private static partial int setsockopt(int socket, int level, int name, void* value, int length);

    [LibraryImport(Libc.Library)]
    private static partial int getsockopt(int socket, int level, int name, void* value, int* length);

    [LibraryImport(Libc.Library)]
    private static partial int getpeername(int socket, void* address, int* length);

    [LibraryImport(Libc.Library)]
    private static partial int getsockname(int socket, void* address, int* length);

    [StructLayout(LayoutKind.Sequential)]
    private struct PollEntry
    {
        public int Descriptor;
        public ushort Wanted;
        public ushort Found;
    }
}
