using System.Net;
using System.Runtime.InteropServices;

namespace TcpKv.Cli.Load;

/// <summary>Linux sockets by system call, so that the client costs about what a server written in C does.</summary>
internal sealed partial class EpollSocketSet : SocketSet
{
    private const int MaxEvents = 256;
    private const int NoSocket = -1;

    private const int AF_INET = 2, AF_INET6 = 10, SOCK_STREAM = 1, SOCK_NONBLOCK = 0x800, O_CLOEXEC = 0x80000, MSG_NOSIGNAL = 0x4000;
    private const int IPPROTO_IP = 0, IP_BIND_ADDRESS_NO_PORT = 24, IPPROTO_TCP = 6, TCP_NODELAY = 1, SOL_SOCKET = 1, SO_LINGER = 13;
    private const int EPOLL_CTL_ADD = 1, EPOLL_CTL_MOD = 3, EPOLLIN = 1, EPOLLOUT = 4, POLLIN = 1, PR_SET_TIMERSLACK = 29;
    private const int EINTR = 4, EAGAIN = 11, EISCONN = 106, EALREADY = 114, EINPROGRESS = 115;

    // struct epoll_event is packed on x64 and padded on arm64. Seen as ints, the flags come first and the data last but one.
    private static readonly int IntsPerEvent = RuntimeInformation.ProcessArchitecture == Architecture.X64 ? 3 : 4;

    private readonly int[] _sockets;
    private readonly int[] _events = new int[MaxEvents * IntsPerEvent];
    private readonly Readiness[] _ready = new Readiness[MaxEvents];
    private int _epoll;
    private Thread? _preciseThread;

    public EpollSocketSet(int slots)
    {
        _epoll = epoll_create1(O_CLOEXEC);
        if (_epoll < 0)
            throw new IOException($"Cannot create an epoll instance: {Marshal.GetLastPInvokeErrorMessage()}");
        _sockets = new int[slots];
        Array.Fill(_sockets, NoSocket);
    }

    public static bool IsSupported => OperatingSystem.IsLinux() && RuntimeInformation.ProcessArchitecture is Architecture.X64 or Architecture.Arm64;

    public override int Connect(int slot, SocketAddress server, IPAddress? source)
    {
        int family = server.Family == System.Net.Sockets.AddressFamily.InterNetwork ? AF_INET : AF_INET6;
        int descriptor = _sockets[slot] = socket(family, SOCK_STREAM | SOCK_NONBLOCK | O_CLOEXEC, 0);
        if (descriptor < 0 || SetOption(descriptor, IPPROTO_TCP, TCP_NODELAY, [1]) < 0 || (source is not null && Bind(descriptor, source) < 0))
            return Outcome(-1);

        // On loopback the handshake is over when the first call returns, and a second one says so without a wait.
        int result = FinishConnect(slot, server);
        if (result == WouldBlock)
            result = FinishConnect(slot, server);
        return result != Failed && Register(EPOLL_CTL_ADD, slot, EPOLLIN) < 0 ? Outcome(-1) : result;
    }

    public override int FinishConnect(int slot, SocketAddress server)
    {
        int result = connect(_sockets[slot], server.Buffer.Span, server.Size);
        return result < 0 && Marshal.GetLastPInvokeError() == EISCONN ? 0 : Outcome(result);
    }

    public override int Send(int slot, ReadOnlySpan<byte> bytes) => Outcome(send(_sockets[slot], bytes, bytes.Length, MSG_NOSIGNAL));

    public override int Receive(int slot, Span<byte> buffer) => Outcome(recv(_sockets[slot], buffer, buffer.Length, 0));

    public override void WatchWrites(int slot, bool watch) => Register(EPOLL_CTL_MOD, slot, watch ? EPOLLIN | EPOLLOUT : EPOLLIN);

    public override void Close(int slot, bool reset)
    {
        if (_sockets[slot] == NoSocket)
            return;

        if (reset)
            SetOption(_sockets[slot], SOL_SOCKET, SO_LINGER, [1, 0]);
        _ = close(_sockets[slot]);
        _sockets[slot] = NoSocket;
    }

    public override ReadOnlySpan<Readiness> Wait(long nanoseconds)
    {
        int milliseconds = (int)(nanoseconds / Clock.Millisecond);
        if (milliseconds == 0 && nanoseconds > 0 && !WaitPrecisely(nanoseconds))
            return [];

        int count = Math.Max(0, epoll_wait(_epoll, _events, MaxEvents, milliseconds));
        for (int index = 0; index < count; index++)
        {
            ReadOnlySpan<int> entry = _events.AsSpan(index * IntsPerEvent, IntsPerEvent);
            _ready[index] = new Readiness(entry[^2], CanRead: (entry[0] & ~EPOLLOUT) != 0, CanWrite: (entry[0] & EPOLLOUT) != 0);
        }

        return _ready.AsSpan(0, count);
    }

    public override void Dispose()
    {
        if (_epoll != NoSocket)
            _ = close(_epoll);
        _epoll = NoSocket;
        base.Dispose();
    }

    // epoll_wait counts in milliseconds, and by default the kernel wakes a thread up to 50 µs late. A request that
    // is timed from when it was due would show both as the server's latency.
    private bool WaitPrecisely(long nanoseconds)
    {
        if (_preciseThread != Thread.CurrentThread)
        {
            _preciseThread = Thread.CurrentThread;
            _ = prctl(PR_SET_TIMERSLACK, 1, 0, 0, 0);
        }

        return ppoll([_epoll, POLLIN], 1, [0, nanoseconds], 0) > 0;
    }

    private int Register(int operation, int slot, int events)
    {
        Span<int> entry = [events, 0, 0, 0];
        entry[IntsPerEvent - 2] = slot;
        return epoll_ctl(_epoll, operation, _sockets[slot], entry);
    }

    private int Outcome(nint result) => result >= 0 ? (int)result
        : Marshal.GetLastPInvokeError() is EAGAIN or EINTR or EINPROGRESS or EALREADY ? WouldBlock
        : Fail(Marshal.GetLastPInvokeErrorMessage());

    private static int Bind(int descriptor, IPAddress source)
    {
        // A port chosen at connect, when the server is known, can serve once for each server.
        SetOption(descriptor, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, [1]);
        SocketAddress address = new IPEndPoint(source, 0).Serialize();
        return bind(descriptor, address.Buffer.Span, address.Size);
    }

    private static int SetOption(int descriptor, int level, int name, ReadOnlySpan<int> value) =>
        setsockopt(descriptor, level, name, value, value.Length * sizeof(int));

    [LibraryImport("libc", SetLastError = true)]
    private static partial int socket(int family, int type, int protocol);

    [LibraryImport("libc", SetLastError = true)]
    private static partial int setsockopt(int descriptor, int level, int name, ReadOnlySpan<int> value, int valueBytes);

    [LibraryImport("libc", SetLastError = true)]
    private static partial int bind(int descriptor, ReadOnlySpan<byte> address, int addressBytes);

    [LibraryImport("libc", SetLastError = true)]
    private static partial int connect(int descriptor, ReadOnlySpan<byte> address, int addressBytes);

    [LibraryImport("libc", SetLastError = true)]
    private static partial nint send(int descriptor, ReadOnlySpan<byte> bytes, nint length, int flags);

    [LibraryImport("libc", SetLastError = true)]
    private static partial nint recv(int descriptor, Span<byte> buffer, nint length, int flags);

    [LibraryImport("libc")]
    private static partial int close(int descriptor);

    [LibraryImport("libc", SetLastError = true)]
    private static partial int epoll_create1(int flags);

    [LibraryImport("libc", SetLastError = true)]
    private static partial int epoll_ctl(int epoll, int operation, int descriptor, ReadOnlySpan<int> entry);

    [LibraryImport("libc")]
    private static partial int epoll_wait(int epoll, Span<int> entries, int maxEvents, int milliseconds);

    [LibraryImport("libc")]
    private static partial int ppoll(Span<int> descriptorAndEvents, nint count, ReadOnlySpan<long> secondsAndNanoseconds, nint signalMask);

    [LibraryImport("libc")]
    private static partial int prctl(int option, nint second, nint third, nint fourth, nint fifth);
}
