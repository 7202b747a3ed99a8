using System.Buffers;
using System.IO.Pipelines;
using System.Net;
using System.Net.Sockets;
using System.Runtime.CompilerServices;
using Microsoft.AspNetCore.Connections;
using TcpKv.AspNetCore.Pipes;
using TcpKv.Engine.Core;

namespace TcpKv.AspNetCore.Transport;

/// <summary>
/// What Kestrel and the application see of one connection. Whatever an idle one may never need is made on first use.
/// Any thread may call it.
/// </summary>
internal sealed class TransportConnection : FeaturedConnection, IDuplexPipe
{
    private readonly TransportHandler _handler;
    private readonly TransportListener _port;
    private readonly nint _socketHandle;
    private SpinGate _gate;
    private CancellationTokenSource? _closed;
    private StrongBox<CancellationToken>? _replacedClosed;
    private Task? _closedCallbacks;
    private TaskCompletionSource? _delivered;
    private Socket? _socket;
    private bool _isDelivered;
    private bool _isSocketClosed;

    public TransportConnection(TransportHandler handler, Connection core, TransportListener port)
    {
        _handler = handler;
        _port = port;
        _socketHandle = core.SocketHandle;
        Transport = this;
        RemoteEndPoint = core.RemoteEndPoint;
        LocalEndPoint = core.LocalEndPoint ?? port.EndPoint;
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

    public override MemoryPool<byte> MemoryPool => _port.MemoryPool;

    /// <summary>For socket options. It doesn't own the descriptor, and is disposed before the number can be used again.</summary>
    public override Socket Socket
    {
        get
        {
            using (_gate.Enter())
            {
                ObjectDisposedException.ThrowIf(_socket is null && _isSocketClosed, typeof(Socket));
                return _socket ??= BorrowSocket();
            }
        }
    }

    public override void Abort(ConnectionAbortedException abortReason) => _handler.Abort(abortReason);

    /// <summary>It ends once the socket has taken the output, so that Kestrel can still abort a client that doesn't read it.</summary>
    public override async ValueTask DisposeAsync()
    {
        Input.Complete();
        Output.Complete();
        if (!_handler.Output.IsDelivered) await WhenDelivered().ConfigureAwait(false);
        await SignalClosed().ConfigureAwait(false);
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

    public void OnSocketClosing()
    {
        using (_gate.Enter()) _isSocketClosed = true;
        _socket?.Dispose();
        OnOutputDelivered();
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
            _port.Log.ClosedCallbackFailed(ConnectionId, error);
        }
    }

    private Socket BorrowSocket() => new(new SafeSocketHandle(_socketHandle, ownsHandle: false));
}
