using System.Net.Sockets;
using TcpKv.Engine.Edge.Listening;

namespace TcpKv.Engine.Models.EventLoop;

/// <summary>Accepts on one listener, again and again, until the server stops.</summary>
internal sealed class AcceptOperation : SocketAsyncEventArgs, IThreadPoolWorkItem
{
    private const int AcceptsPerRun = 64;

    private readonly EventLoopModel _model;
    private readonly ListenSocket _port;
    private readonly Timer _pause;

    public AcceptOperation(EventLoopModel model, ListenSocket port) : base(unsafeSuppressExecutionContextFlow: true)
    {
        (_model, _port) = (model, port);
        // A handler starts with none of the ambient state of whoever started the server.
        using (ExecutionContext.SuppressFlow()) _pause = new Timer(_ => Execute());
    }

    // The first accept goes through the timer to start the runtime's timer thread now. Once descriptors have run out, that would fail.
    public void Begin() => _pause.Change(1, Timeout.Infinite);

    public void Execute()
    {
        try
        {
            for (int budget = AcceptsPerRun; budget > 0; budget--)
            {
                if (_port.Socket.AcceptAsync(this) || !Finish()) return;
            }
            ThreadPool.UnsafeQueueUserWorkItem(this, preferLocal: false);
        }
        catch (ArgumentException) when (OperatingSystem.IsMacOS())
        {
            // There, a connection to an IPv6 port that was reset before its accept has no address, and the runtime throws.
            Begin();
        }
        catch (ObjectDisposedException) when (!_port.IsAccepting)
        {
            _pause.Dispose();
            Dispose();
        }
    }

    protected override void OnCompleted(SocketAsyncEventArgs e)
    {
        if (Finish()) Execute();
    }

    /// <summary>Returns whether to accept again at once.</summary>
    private bool Finish()
    {
        Socket? socket = AcceptSocket;
        AcceptSocket = null;
        if (SocketError == SocketError.Success)
        {
            if (socket!.TryAdmit(_model.Server)) new EventLoopConnection(_model, _port.Listener, socket!).Begin();
            return true;
        }

        socket?.Dispose();
        if (SocketError.IsPeersFault() || !_port.IsAccepting) return true;

        _model.Server.Log.AcceptFailed(new SocketException((int)SocketError).Message);
        _pause.Change(Model.AcceptPause, Timeout.InfiniteTimeSpan);
        return false;
    }
}
