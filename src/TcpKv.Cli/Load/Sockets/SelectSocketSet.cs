using System.Net;
using System.Net.Sockets;
using TcpKv.Client;

namespace TcpKv.Cli.Load;

/// <summary>Sockets for any system. Each wait passes over all of them, so it slows down with thousands.</summary>
internal sealed class SelectSocketSet(int slots) : SocketSet
{
    private static readonly EndPoint AnyEndPoint = new IPEndPoint(IPAddress.Any, 0);

    private readonly Socket?[] _sockets = new Socket?[slots];
    private readonly Dictionary<Socket, int> _slots = [];
    private readonly HashSet<Socket> _watchedForWrites = [];
    private readonly List<Socket> _readable = [];
    private readonly List<Socket> _writable = [];
    private readonly List<Socket> _failed = [];

    public override int Connect(int slot, SocketAddress server, IPAddress? source)
    {
        try
        {
            bool isUnix = server.Family == AddressFamily.Unix;
            Socket socket = _sockets[slot] = new Socket(server.Family, SocketType.Stream, ProtocolType.Unspecified) { Blocking = false };
            if (!isUnix)
                socket.NoDelay = true;
            _slots[socket] = slot;
            if (source is not null)
                socket.Bind(new IPEndPoint(source, 0));
            socket.Connect((isUnix ? new UnixDomainSocketEndPoint("/") : AnyEndPoint).Create(server));
            return 0;
        }
        catch (SocketException error)
        {
            return Outcome(0, error.SocketErrorCode);
        }
    }

    public override int FinishConnect(int slot, SocketAddress server)
    {
        Socket socket = _sockets[slot]!;
        bool isSettled = socket.Poll(0, SelectMode.SelectWrite) || socket.Poll(0, SelectMode.SelectError);
        return isSettled ? Outcome(0, (SocketError)(int)socket.GetSocketOption(SocketOptionLevel.Socket, SocketOptionName.Error)!) : WouldBlock;
    }

    public override int Send(int slot, ReadOnlySpan<byte> bytes)
    {
        // On Unix a send that the socket took in part gives both a count and WouldBlock.
        int sent = _sockets[slot]!.Send(bytes, SocketFlags.None, out SocketError error);
        return sent > 0 ? sent : Outcome(sent, error);
    }

    public override int Receive(int slot, Span<byte> buffer) =>
        Outcome(_sockets[slot]!.Receive(buffer, SocketFlags.None, out SocketError error), error);

    public override bool IsConnectedToItself(int slot) => _sockets[slot] is { Connected: true } socket && Dialer.IsConnectedToItself(socket);

    public override void WatchWrites(int slot, bool watch) =>
        _ = watch ? _watchedForWrites.Add(_sockets[slot]!) : _watchedForWrites.Remove(_sockets[slot]!);

    public override void Close(int slot, bool reset)
    {
        if (_sockets[slot] is not { } socket)
            return;

        _sockets[slot] = null;
        _slots.Remove(socket);
        _watchedForWrites.Remove(socket);
        if (reset)
            socket.Close(timeout: 0);
        socket.Dispose();
    }

    public override ReadOnlySpan<Readiness> Wait(long nanoseconds)
    {
        var timeout = TimeSpan.FromTicks(nanoseconds / TimeSpan.NanosecondsPerTick);
        if (_slots.Count == 0)
        {
            Thread.Sleep(timeout);
            return [];
        }

        // Windows reports a refused connection only in the third list.
        Socket.Select(Refill(_readable, _slots.Keys), Refill(_writable, _watchedForWrites), Refill(_failed, _watchedForWrites), timeout);
        Readiness[] ready =
        [
            .. _readable.Select(socket => new Readiness(_slots[socket], CanRead: true, CanWrite: false)),
            .. _writable.Concat(_failed).Select(socket => new Readiness(_slots[socket], CanRead: false, CanWrite: true)),
        ];
        return ready;
    }

    private static List<Socket> Refill(List<Socket> list, IEnumerable<Socket> sockets)
    {
        list.Clear();
        list.AddRange(sockets);
        return list;
    }

    private int Outcome(int result, SocketError error) => error switch
    {
        SocketError.Success => result,
        SocketError.WouldBlock or SocketError.InProgress => WouldBlock,
        _ => Fail(new SocketException((int)error).Message),
    };
}
