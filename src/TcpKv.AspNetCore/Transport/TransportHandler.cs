using System.Diagnostics.CodeAnalysis;
using System.Net.Sockets;
using Microsoft.AspNetCore.Connections;
using TcpKv.AspNetCore.Dispatching;
using TcpKv.AspNetCore.Pipes;
using TcpKv.Engine;
using TcpKv.Engine.Core;

namespace TcpKv.AspNetCore.Transport;

/// <summary>
/// The engine's side of one Kestrel connection: it fills the input pipe, resumes the application, and ends the connection
/// as Kestrel's sockets would. The engine makes the <see cref="FrameHandler"/> calls, and any thread the others.
/// </summary>
[SuppressMessage("Design", "CA1001", Justification = "Kestrel disposes the connection that it was handed.")]
internal sealed class TransportHandler : FrameHandler, IInputSource
{
    private const string CompletedGracefully = "The Socket transport's send loop completed gracefully.";

    // While memory is short, nothing is read ahead for an application that isn't reading.
    private static readonly Thresholds NoReadAhead = new(BlockPool.SmallBytes, BlockPool.SmallBytes / 2);

    private readonly SocketWriter _writer;
    private TransportConnection _connection = null!;
    private Linger? _linger;
    private Ending _ending;
    private bool _isPaused;

    public TransportHandler(TransportListener port)
    {
        Port = port;
        Input = new InputPipe(this);
        Dispatcher = new ConnectionDispatcher(port.Settings.Dispatch, port.Profiles);
        _writer = new SocketWriter(this, port.Settings.Output);
    }

    private enum Ending : byte
    {
        None,

        /// <summary>What the kernel holds is still delivered, and then a FIN.</summary>
        Orderly,
        Reset,

        /// <summary>The peer has gone, or the engine has closed the connection.</summary>
        Lost,
    }

    public TransportListener Port { get; }

    public InputPipe Input { get; }

    public OutputPipe Output => _writer.Pipe;

    public ConnectionDispatcher Dispatcher { get; }

    public Connection Core { get; private set; } = null!;

    public ConnectionContext Context => _connection;

    /// <summary>Valid until <see cref="OnClose"/> returns.</summary>
    public nint SocketHandle => Core.SocketHandle;

    internal override bool WaitsForInput => Input.IsReaderWaiting;

    internal override string BlockingCode => Dispatcher.BlockingCode;

    internal override string BlockingAdvice => "await the slow work, or set TcpServer:Dispatch to Auto";

    public override void OnConnect(ref Outbox outbox)
    {
        // Only the application knows when it has no more to say, so the peer's FIN must not end the connection.
        outbox.OwesReplies = true;
        Core = outbox.Core;
        _connection = new TransportConnection(this);
        if (!Port.TryOffer(this)) Refuse();
    }

    public override int OnReceive(ReadOnlySpan<byte> input, ref Outbox outbox)
    {
        _linger?.NoteInput();
        _writer.NoteInput();
        Dispatcher.Resume(Input.Append(input, Core.Server.Budget.IsShort ? NoReadAhead : Port.Settings.Input), Core);
        CatchUp(ref outbox);
        return input.Length;
    }

    public override void OnWake(ref Outbox outbox) => CatchUp(ref outbox);

    public override void OnWritable(ref Outbox outbox) => CatchUp(ref outbox);

    public override void OnTimer(ref Outbox outbox) => _linger?.OnTimer(ref outbox);

    public override void OnFinish(ref Outbox outbox)
    {
        CloseReason reason = outbox.CloseReason!.Value;
        if (_linger is not null)
        {
            // Ending it a second time would have the engine linger by itself.
            if (outbox.OwesReplies) Linger.End(ref outbox);
            return;
        }
        if (!Input.HasEnded)
        {
            if (reason == CloseReason.PeerClosed) Port.SocketLog.ReadFin(_connection);
            Dispatcher.Resume(Input.End(reason == CloseReason.PeerClosed ? null : ErrorFor(reason)), Core);
        }
        _connection.SignalClosed();
        CatchUp(ref outbox);
    }

    public override void OnClose(CloseInfo info)
    {
        if (TryEnd(Ending.Lost)) Lose(info.Reason);
        // Another thread may be in the middle of ending it.
        Output.End().Queue();
        _writer.WaitForSendInProgress();
        _connection?.OnSocketClosing(staysUsable: _ending == Ending.Lost);
    }

    public void OnInputUsed() => Core.Wake();

    public void OnSocketLent() => _writer.StopGathering();

    public void OnOutputCompleted(Exception? error)
    {
        if (error is not null)
        {
            if (_ending == Ending.None) Port.SocketLog.Error(_connection, error);
            Abort(error);
            return;
        }
        _writer.Send();
        Core.Wake();
    }

    public void OnSendFailed()
    {
        // The send has taken the socket's error, so a receive would now find only the end of the stream.
        if (!TryEnd(Ending.Lost)) return;

        Lose(CloseReason.ConnectionLost);
        Core.Wake();
    }

    /// <param name="reason">Null asks for an orderly close, as Kestrel does when a client has half-closed.</param>
    public void Abort(Exception? reason)
    {
        // On Kestrel's sockets, what was flushed a moment ago has usually left.
        _writer.Send();
        bool isOrderly = reason is null || Port.Settings.FinOnError;
        if (TryEnd(isOrderly ? Ending.Orderly : Ending.Reset))
        {
            if (isOrderly) Port.SocketLog.WriteFin(_connection, reason?.Message ?? CompletedGracefully);
            else Port.SocketLog.WriteReset(_connection, reason!.Message);
            Input.End(reason ?? new ConnectionAbortedException(CompletedGracefully)).Queue();
            Output.End().Queue();
            Core.Wake();
        }
        _connection.OnOutputDelivered();
    }

    /// <summary>For a connection that Kestrel will never see.</summary>
    public void Refuse()
    {
        Abort(new ConnectionAbortedException("The endpoint has stopped."));
        _connection.ReleaseSocket();
    }

    public void CountSent(long bytes) => Core.Server.Workers.OfCurrentThread.Traffic.Of(Core.Listener.Index).BytesSent += bytes;

    private static Exception ErrorFor(CloseReason reason)
    {
        if (reason != CloseReason.ConnectionLost) return new ConnectionAbortedException($"The transport closed the connection: {reason}.");

        var reset = new SocketException((int)SocketError.ConnectionReset);
        return new ConnectionResetException(reset.Message, reset);
    }

    private bool TryEnd(Ending ending) => Interlocked.CompareExchange(ref _ending, ending, Ending.None) == Ending.None;

    private void Lose(CloseReason reason)
    {
        if (_connection is null) return;
        if (reason == CloseReason.ConnectionLost) Port.SocketLog.Reset(_connection);
        if (!Input.HasEnded) Input.End(ErrorFor(reason)).Queue();
        Output.End().Queue();
    }

    private void CatchUp(ref Outbox outbox)
    {
        if (Dispatcher.IsInline) _writer.Send();
        if (_writer.Continue(ref outbox) is { Callback: not null } writer)
        {
            Dispatcher.Resume(writer, Core);
            if (Dispatcher.IsInline) _writer.Send();
        }
        ReportInput(ref outbox);

        if (_ending == Ending.None && Output.IsDone && !Output.HasFailed) Complete();
        if (_ending == Ending.Reset) outbox.Abort();
        else if (_ending == Ending.Lost) Core.AbortAfterCall(CloseReason.ConnectionLost);
        else if (_ending == Ending.Orderly && _linger is null) CloseInOrder(ref outbox);
    }

    private void ReportInput(ref Outbox outbox)
    {
        outbox.HeldBytes = Input.ReportedBytes + _writer.ReportedBytes;
        if (Input.IsPaused == _isPaused) return;

        _isPaused = !_isPaused;
        if (_isPaused) outbox.PauseInput();
        else outbox.ResumeInput();
        Port.SocketLog.PauseOrResume(_connection, _isPaused);
    }

    // As on Kestrel's sockets, the end of the output ends the input too.
    private void Complete()
    {
        if (!TryEnd(Ending.Orderly)) return;

        Port.SocketLog.WriteFin(_connection, CompletedGracefully);
        if (!Input.HasEnded) Input.End(Input.IsCompleted ? null : new ConnectionAbortedException(CompletedGracefully)).Queue();
    }

    private void CloseInOrder(ref Outbox outbox)
    {
        if (!Output.IsDone)
        {
            // After an abort, only a piece in the outbox is left, and a peer that never takes it mustn't stay.
            Linger.BoundSend(ref outbox);
            return;
        }
        outbox.ResumeInput();
        _linger = Linger.Begin(ref outbox, Port.IsUnbound);
        // At a stop, Kestrel waits for the linger, within the host's time-out.
        if (Port.IsUnbound) _connection.SignalClosed();
        else _connection.OnOutputDelivered();
    }
}
