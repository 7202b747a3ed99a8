using System.Net;
using System.Net.Sockets;
using System.Runtime.InteropServices;
using TcpKv.Engine.Interop;

namespace TcpKv.Cli.Load;

/// <summary>Linux sockets by system call, so that the client costs about what a server written in C does.</summary>
internal sealed partial class EpollSocketSet : SocketSet
{
    private const int NoSocket = -1;
    private const int AF_UNIX = 1, AF_INET = 2, AF_INET6 = 10, SOCK_STREAM = 1;
    private const int IPPROTO_IP = 0, IP_BIND_ADDRESS_NO_PORT = 24, IPPROTO_TCP = 6, TCP_NODELAY = 1, PR_SET_TIMERSLACK = 29;
    private const int EISCONN = -106, EALREADY = -114, EINPROGRESS = -115;

    private readonly int[] _sockets;
    private readonly Epoll _epoll = new();
    private readonly EpollEvent[] _events = new EpollEvent[Epoll.MaxEvents];
    private readonly Readiness[] _ready = new Readiness[Epoll.MaxEvents];
    private Thread? _preciseThread;
    private bool _isDisposed;

    public EpollSocketSet(int slots)
    {
        _sockets = new int[slots];
        Array.Fill(_sockets, NoSocket);
    }

    public static bool IsSupported => Libc.IsSupportedLinux;

    public override int Connect(int slot, SocketAddress server, IPAddress? source)
    {
        int family = server.Family switch { AddressFamily.InterNetwork => AF_INET, AddressFamily.Unix => AF_UNIX, _ => AF_INET6 };
        int descriptor = _sockets[slot] = socket(family, SOCK_STREAM | Libc.NonBlocking | Libc.CloseOnExec, 0);
        if (descriptor < 0 || (family != AF_UNIX && TurnOn(descriptor, IPPROTO_TCP, TCP_NODELAY) < 0) || (source is not null && Bind(descriptor, source) < 0))
            return Outcome(Errno.Or(-1));

        // On loopback the handshake is over when the first call returns, and a second one says so without a wait.
        int result = FinishConnect(slot, server);
        if (result == WouldBlock)
            result = FinishConnect(slot, server);
        return result != Failed && _epoll.Add(descriptor, EpollEvents.In, slot) is < 0 and int error ? Outcome(error) : result;
    }

    public override int FinishConnect(int slot, SocketAddress server)
    {
        int result = Errno.Or(connect(_sockets[slot], server.Buffer.Span, server.Size));
        return result == EISCONN ? 0 : Outcome(result);
    }

    public override int Send(int slot, ReadOnlySpan<byte> bytes) => Outcome(LinuxSocket.Send(_sockets[slot], bytes, isLast: false));

    public override int Receive(int slot, Span<byte> buffer) => Outcome(LinuxSocket.Receive(_sockets[slot], buffer));

    public override bool IsConnectedToItself(int slot) =>
        LinuxSocket.LocalEndPoint(_sockets[slot]) is { } local && local.Equals(LinuxSocket.RemoteEndPoint(_sockets[slot]));

    public override void WatchWrites(int slot, bool watch) =>
        _epoll.Change(_sockets[slot], watch ? EpollEvents.In | EpollEvents.Out : EpollEvents.In, slot);

    public override void Close(int slot, bool reset)
    {
        if (_sockets[slot] == NoSocket)
            return;
        if (reset)
            LinuxSocket.ResetOnClose(_sockets[slot]);
        Libc.Close(_sockets[slot]);
        _sockets[slot] = NoSocket;
    }

    public override ReadOnlySpan<Readiness> Wait(long nanoseconds)
    {
        int milliseconds = (int)(nanoseconds / Clock.Millisecond);
        if (milliseconds == 0 && nanoseconds > 0 && !WaitPrecisely(nanoseconds))
            return [];

        int count = _epoll.Wait(_events, milliseconds);
        for (int index = 0; index < count; index++)
        {
            (EpollEvents events, int slot) = _events[index];
            _ready[index] = new Readiness(slot, CanRead: (events & ~EpollEvents.Out) != 0, CanWrite: (events & EpollEvents.Out) != 0);
        }
        return _ready.AsSpan(0, count);
    }

    public override void Dispose()
    {
        if (!_isDisposed)
            _epoll.Dispose();
        _isDisposed = true;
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
        return ppoll([_epoll.Descriptor, (int)EpollEvents.In], 1, [0, nanoseconds], 0) > 0;
    }

    private int Outcome(int result) => result >= 0 ? result
        : result is Errno.WouldBlock or Errno.Interrupted or EINPROGRESS or EALREADY ? WouldBlock
        : Fail(Errno.Describe(result));

    private static int Bind(int descriptor, IPAddress source)
    {
        // A port chosen at connect, when the server is known, can serve once for each server.
        TurnOn(descriptor, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT);
        SocketAddress address = new IPEndPoint(source, 0).Serialize();
        return bind(descriptor, address.Buffer.Span, address.Size);
    }

    private static int TurnOn(int descriptor, int level, int name) => setsockopt(descriptor, level, name, 1, sizeof(int));

    [LibraryImport(Libc.Library, SetLastError = true)]
    private static partial int socket(int family, int type, int protocol);

    [LibraryImport(Libc.Library, SetLastError = true)]
    private static partial int setsockopt(int descriptor, int level, int name, in int value, int valueBytes);

    [LibraryImport(Libc.Library, SetLastError = true)]
    private static partial int bind(int descriptor, ReadOnlySpan<byte> address, int addressBytes);

    [LibraryImport(Libc.Library, SetLastError = true)]
    private static partial int connect(int descriptor, ReadOnlySpan<byte> address, int addressBytes);

    [LibraryImport(Libc.Library)]
    private static partial int ppoll(Span<int> descriptorAndEvents, nint count, ReadOnlySpan<long> secondsAndNanoseconds, nint signalMask);

    [LibraryImport(Libc.Library)]
    private static partial int prctl(int option, nint second, nint third, nint fourth, nint fifth);
}
