using System.Diagnostics.CodeAnalysis;
using System.Net;
using System.Net.Sockets;
using TcpKv.Engine.Core;

namespace TcpKv.Engine.Edge.Listening;

/// <summary>One listening socket. A port has one for each of its addresses.</summary>
[SuppressMessage("Design", "CA1001", Justification = "Close ends it.")]
internal sealed class ListenSocket(Listener listener, EndPoint endPoint, BoundSocket? given = null)
{
    private const int FreePortAttempts = 32;
    private const int AirPlayPort = 7000;

    private Socket? _socket;
    private SocketFile? _file;
    private volatile bool _isRemoved;

    public Listener Listener => listener;

    /// <summary>Set once the model has been told to free it.</summary>
    public bool IsRemoved
    {
        get => _isRemoved;
        set
        {
            lock (AcceptGate) _isRemoved = value;
        }
    }

    /// <summary>Whether it outlives this server: see <see cref="InheritedSocket"/>. Such a socket never blocks.</summary>
    public bool IsInherited { get; } = given is InheritedSocket;

    /// <summary>
    /// On an inherited socket, held from asking <see cref="IsAccepting"/> until the new connection is counted. So a client
    /// is either one that the drain waits for, or still in the queue for the next server.
    /// </summary>
    public Lock AcceptGate { get; } = new();

    public bool IsAccepting => !_isRemoved && listener.Server.Phase == ServerPhase.Running;

    /// <summary>Once it is bound, port 0 has become the one that the system picked.</summary>
    public EndPoint EndPoint { get; private set; } = endPoint;

    /// <summary>Whether the port can do without it, on a machine that lacks the address.</summary>
    public bool IsOptional { get; init; }

    public Socket Socket => _socket ?? throw new InvalidOperationException("The listener isn't bound.");

    /// <summary>Binds a port's sockets, all to the same port number, and returns those that this machine has.</summary>
    /// <exception cref="TcpServerStartException">One can't be bound. Then none is.</exception>
    public static List<ListenSocket> BindAll(IReadOnlyList<ListenSocket> sockets, SocketTuning tuning)
    {
        int askedPort = (sockets is [{ EndPoint: IPEndPoint first }, ..]) ? first.Port : -1;
        bool hasIPv4 = sockets.Any(socket => socket.EndPoint.AddressFamily == AddressFamily.InterNetwork);
        for (int attempt = 1; ; attempt++)
        {
            var bound = new List<ListenSocket>();
            ListenSocket? current = null;
            try
            {
                foreach (ListenSocket socket in sockets)
                {
                    current = socket;
                    socket.SetPort(bound is [{ EndPoint: IPEndPoint leader }, ..] ? leader.Port : askedPort);
                    if (socket.TryBind(tuning, isDualMode: !hasIPv4)) bound.Add(socket);
                }
                return bound;
            }
            catch (Exception error) when (error is SocketException or IOException or UnauthorizedAccessException)
            {
                foreach (ListenSocket socket in sockets) socket.Close();
                // The free port that the first address got may be taken on another.
                if (askedPort == 0 && bound.Count > 0 && IsInUse(error) && attempt < FreePortAttempts) continue;

                throw new TcpServerStartException(DescribeFailure(current!.EndPoint, tuning.PortName, error), error);
            }
        }
    }

    private static string DescribeFailure(EndPoint endPoint, string portName, Exception error)
    {
        string message = $"Can't listen on {ListenAddress.Describe(endPoint)} for {portName}: {error.Message.TrimEnd('.')}.";
        return OperatingSystem.IsMacOS() && IsInUse(error) && endPoint is IPEndPoint { Port: AirPlayPort }
            ? $"{message} On macOS, AirPlay Receiver holds port {AirPlayPort}: choose another, or switch it off in System Settings."
            : message;
    }

    /// <summary>Frees a Unix socket's path for the next server, while this one drains.</summary>
    public void RemoveFile() => Interlocked.Exchange(ref _file, null)?.Delete();

    public void Close()
    {
        RemoveFile();
        _socket?.Dispose();
    }

    private static bool IsInUse(Exception error) => error is SocketException { SocketErrorCode: SocketError.AddressAlreadyInUse };

    private static bool IsMissingAddress(SocketException error) => error.SocketErrorCode
        is SocketError.AddressNotAvailable or SocketError.AddressFamilyNotSupported or SocketError.ProtocolNotSupported;

    private void SetPort(int port)
    {
        if (given is null && EndPoint is IPEndPoint ip) EndPoint = new IPEndPoint(ip.Address, port);
    }

    private bool TryBind(SocketTuning tuning, bool isDualMode)
    {
        try
        {
            if (given is AdoptedSocket adopted) Adopt(adopted);
            else if (given is InheritedSocket inherited) Borrow(inherited.Socket, tuning);
            else if (EndPoint is IPEndPoint ip) BindTcp(ip, tuning, isDualMode);
            else BindUnix((UnixDomainSocketEndPoint)EndPoint, tuning);
            return true;
        }
        catch (SocketException error) when (IsOptional && IsMissingAddress(error))
        {
            Close();
            tuning.Log.AddressSkipped(tuning.PortName, EndPoint, error.Message);
            return false;
        }
    }

    private void Adopt(AdoptedSocket adopted)
    {
        _socket = adopted.Socket;
        if (EndPoint is IPEndPoint) _socket.NoDelay = adopted.NoDelay;
        _socket.Listen(adopted.Backlog);
    }

    // Disposing a Socket that owns its handle shuts it down if a call is under way, and deletes the file that it bound.
    private void Borrow(Socket owner, SocketTuning tuning)
    {
        if (EndPoint is IPEndPoint) tuning.Apply(owner);
        if (!IsListening(owner)) owner.Listen(tuning.Backlog);
        _socket = new Socket(new SafeSocketHandle(owner.SafeHandle.DangerousGetHandle(), ownsHandle: false)) { Blocking = false };
    }

    // macOS doesn't answer this question, and listening again there only sets the length of the queue.
    private static bool IsListening(Socket socket) =>
        !OperatingSystem.IsMacOS() && socket.GetSocketOption(SocketOptionLevel.Socket, SocketOptionName.AcceptConnection) is not 0;

    private void BindTcp(IPEndPoint ip, SocketTuning tuning, bool isDualMode)
    {
        _socket = new Socket(ip.AddressFamily, SocketType.Stream, ProtocolType.Tcp);
        if (isDualMode && ip.Address.Equals(IPAddress.IPv6Any)) _socket.DualMode = true;
        tuning.Apply(_socket);
        _socket.Bind(ip);
        EndPoint = _socket.LocalEndPoint!;
        _socket.Listen(tuning.Backlog);
    }

    private void BindUnix(UnixDomainSocketEndPoint unix, SocketTuning tuning)
    {
        _socket = new Socket(AddressFamily.Unix, SocketType.Stream, ProtocolType.Unspecified);
        _file = SocketFile.Bind(_socket, unix);
        _file?.OpenToAll();
        _socket.Listen(tuning.Backlog);
    }
}
