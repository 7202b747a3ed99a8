using System.Buffers;
using System.IO.Pipelines;
using System.Net;
using System.Net.Sockets;
using System.Runtime.CompilerServices;
using Microsoft.AspNetCore.Connections;
using TcpKv.AspNetCore.Pipes;
using TcpKv.Engine.Interop;

namespace TcpKv.AspNetCore.Transport;

/// <summary>
/// What Kestrel and the application see of one connection. Whatever an idle one may never need is made on first use.
/// Any thread may call it.
/// </summary>
internal sealed class TransportConnection : FeaturedConnection, IDuplexPipe
{
    private readonly TransportHandler _handler;
    private readonly EndPoint? _peer;
    private SpinGate _gate;
    private CancellationTokenSource? _closed;
    private StrongBox<CancellationToken>? _replacedClosed;
    private Task? _closedCallbacks;
    private TaskCompletionSource? _delivered;
    private Socket? _socket;
    private bool _holdsSocket;
    private bool _isDelivered;

    public TransportConnection(TransportHandler handler)
    {
        _handler = handler;
        Transport = this;
        RemoteEndPoint = _peer = handler.Core.RemoteEndPoint;
        LocalEndPoint = handler.Core.LocalEndPoint ?? handler.Port.EndPoint;

        // As on Kestrel's sockets, a reset leaves the socket open until the connection is aborted or disposed.
        _holdsSocket = handler.Core.TryHoldSocket();
    }

    public override IDuplexPipe Transport { get; set; }

    public override CancellationToken ConnectionClosed
    {
        get
        {
            using (_gate.Enter())
            {
                if (_replacedClosed is { } replaced) return replaced.Value;

                return _closed is null && _closedCallbacks is not null ? new CancellationToken(canceled: true) : (_closed ??= new()).Token;
            }
        }
        set => _replacedClosed = new StrongBox<CancellationToken>(value);
    }

    public PipeReader Input => _handler.Input;

    public PipeWriter Output => _handler.Output;

    public override MemoryPool<byte> MemoryPool => _handler.Port.MemoryPool;

    public override Socket Socket
    {
        get
        {
            _handler.OnSocketShared();
            return SharedSocket;
        }
    }

    // The application never sees the handler, so it can serve as a lock that costs no object.
    private Socket SharedSocket
    {
        get
        {
            lock (_handler) return _socket ??= _handler.Core.ShareSocket(_peer, _handler.OnSocketDisposed) ?? ApplicationSocket.Closed();
        }
    }

    public override void Abort(ConnectionAbortedException abortReason) => _handler.Abort(abortReason);

    /// <summary>It ends once the socket has taken the output, so that Kestrel can still abort a client that doesn't read it.</summary>
    public override async ValueTask DisposeAsync()
    {
        Input.Complete();
        Output.Complete();
        await WhenDelivered().ConfigureAwait(false);
        await SignalClosed().ConfigureAwait(false);
        ReleaseSocket();
        await base.DisposeAsync().ConfigureAwait(false);
    }

    /// <summary>Cancels <see cref="ConnectionClosed"/> on the thread pool, since its callbacks are the application's.</summary>
    public Task SignalClosed()
    {
        using (_gate.Enter())
            return _closedCallbacks ??= _closed is null ? Task.CompletedTask : Task.Run(CancelClosedToken);
    }

    public void OnOutputDelivered()
    {
        SignalClosed();
        using (_gate.Enter()) _isDelivered = true;
        _delivered?.TrySetResult();
    }

    public void ReleaseSocket()
    {
        if (Interlocked.Exchange(ref _holdsSocket, false)) _handler.Core.ReleaseSocket();
    }

    /// <summary>Kestrel is taking the connection. The engine knows only IP addresses, so the socket is asked for a Unix peer's.</summary>
    public void OnAccepted()
    {
        if (_peer is not null || !_handler.Core.Listener.IsUnixSocket) return;

        try
        {
            RemoteEndPoint = SharedSocket.RemoteEndPoint;
        }
        catch (Exception error) when (error is SocketException or ObjectDisposedException)
        {
            // The connection has closed already.
        }
    }

    private Task WhenDelivered()
    {
        using (_gate.Enter())
            return _isDelivered ? Task.CompletedTask : (_delivered ??= new(TaskCreationOptions.RunContinuationsAsynchronously)).Task;
    }

    private void CancelClosedToken()
    {
        try
        {
            _closed!.Cancel();
        }
        catch (AggregateException error)
        {
            _handler.Port.Log.ClosedCallbackFailed(ConnectionId, error);
        }
    }
}
