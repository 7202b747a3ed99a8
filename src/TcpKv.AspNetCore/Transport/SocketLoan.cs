using System.Diagnostics.CodeAnalysis;
using System.Net;
using System.Net.Sockets;
using TcpKv.Engine.Interop;

namespace TcpKv.AspNetCore.Transport;

/// <summary>How long a connection's socket is there for the application: until it closes, or after a reset until the application is done.</summary>
[SuppressMessage("Design", "CA1001", Justification = "End disposes them.")]
internal sealed class SocketLoan
{
    private readonly Lock _gate = new();
    private SafeSocketHandle? _kept;
    private Socket? _socket;
    private bool _isOver;

    /// <summary>For a connection that ended before anybody asked.</summary>
    public static SocketLoan Over { get; } = new() { _isOver = true };

    public Socket Get(TransportHandler handler, EndPoint? peer)
    {
        lock (_gate)
        {
            if (_socket is not null) return _socket;
            if (_isOver) return _socket = LentSocket.Closed();

            SafeSocketHandle handle = _kept ?? Copy(handler.SocketHandle) ?? throw new SocketException((int)SocketError.TooManyOpenSockets);
            _socket = new LentSocket(handle, handler, peer);
            _kept = null;
            return _socket;
        }
    }

    /// <summary>
    /// A linger time that the application has set would hold the closing thread, a loop, until the peer has read.
    /// Without one the kernel delivers the same bytes by itself.
    /// </summary>
    public void KeepCloseFromBlocking(nint socket)
    {
        if (_socket is not LentSocket || !Libc.IsSupportedLinux) return;

        // The application may have disposed its own.
        using var borrowed = new Socket(new SafeSocketHandle(socket, ownsHandle: false));
        if (borrowed.LingerState is { Enabled: true, LingerTime: > 0 }) borrowed.LingerState = new LingerOption(false, 0);
    }

    /// <summary>The engine is about to close its descriptor, while the application runs on.</summary>
    public void Outlive(nint socket)
    {
        lock (_gate)
        {
            if (_socket is null && !_isOver) _kept = Copy(socket);
            if (!Libc.IsSupportedLinux || (_socket is null && _kept is null)) End();
        }
    }

    public void End()
    {
        if (this == Over) return;

        lock (_gate)
        {
            _isOver = true;
            _kept?.Dispose();
            (_socket as LentSocket)?.Release();
        }
    }

    // Where a descriptor can't be copied, the application gets the engine's own, for no longer than that is open.
    private static SafeSocketHandle? Copy(nint socket)
    {
        if (!Libc.IsSupportedLinux) return new SafeSocketHandle(socket, ownsHandle: false);

        return Libc.Duplicate((int)socket) is >= 0 and var copy ? new SafeSocketHandle(copy, ownsHandle: true) : null;
    }
}
