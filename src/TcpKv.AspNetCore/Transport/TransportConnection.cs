using System.Buffers;
using System.IO.Pipelines;
using System.Net;
using System.Net.Sockets;
using System.Runtime.CompilerServices;
using Microsoft.AspNetCore.Connections;
using TcpKv.AspNetCore.Dispatching;
using TcpKv.AspNetCore.Pipes;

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
    private SocketLoan? _loan;
    private bool _isDelivered;

    public TransportConnection(TransportHandler handler)
    {
        _handler = handler;
        Transport = this;
        RemoteEndPoint = _peer = handler.Core.RemoteEndPoint ?? FindUnixPeer(handler);
        LocalEndPoint = handler.Core.LocalEndPoint ?? handler.Port.EndPoint;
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

    public ConnectionDispatcher Dispatcher => _handler.Dispatcher;

    public override MemoryPool<byte> MemoryPool => _handler.Port.MemoryPool;

    public override Socket Socket
    {
        get
        {
            _handler.OnSocketLent();
            return Loan(() => new SocketLoan()).Get(_handler, _peer);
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

    /// <param name="staysUsable">The application didn't end the connection, and may yet ask for its socket.</param>
    public void OnSocketClosing(bool staysUsable)
    {
        _loan?.KeepCloseFromBlocking(_handler.SocketHandle);
        if (staysUsable) Loan(() => new SocketLoan()).Outlive(_handler.SocketHandle);
        else ReleaseSocket();
        OnOutputDelivered();
    }

    public void ReleaseSocket() => Loan(() => SocketLoan.Over).End();

    private static EndPoint? FindUnixPeer(TransportHandler handler)
    {
        if (!handler.Core.Listener.IsUnixSocket) return null;

        try
        {
            using var borrowed = new Socket(new SafeSocketHandle(handler.SocketHandle, ownsHandle: false));
            return borrowed.RemoteEndPoint;
        }
        catch (SocketException)
        {
            return null;
        }
    }

    private SocketLoan Loan(Func<SocketLoan> create) => LazyInitializer.EnsureInitialized(ref _loan, create);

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
