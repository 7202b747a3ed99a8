using System.Diagnostics.CodeAnalysis;
using System.Net.Sockets;
using Microsoft.AspNetCore.Connections;
using TcpKv.AspNetCore.Dispatching;
using TcpKv.AspNetCore.Pipes;
using TcpKv.Engine;
using TcpKv.Engine.Core;
using TcpKv.Engine.Interop;
using TcpKv.Engine.Models.Loops;
using TcpKv.Engine.Models.Polling;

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
    private Ending _ending;
    private bool _isPaused;
    private bool _isClosingInOrder;

    public TransportHandler(TransportListener port)
    {
        Port = port;
        Input = new InputPipe(this);
        Inline = port.Settings.Dispatch == Dispatch.Inline ? new InlineRunner() : null;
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

    /// <summary>Null unless the dispatch is <see cref="Dispatch.Inline"/>.</summary>
    public InlineRunner? Inline { get; }

    public Connection Core { get; private set; } = null!;

    public TransportConnection Context => _connection;

    internal override bool WaitsForInput => Input.IsReaderWaiting;

    internal override string BlockingCode => Inline?.BlockingCode ?? base.BlockingCode;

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
        _writer.NoteInput();
        Resume(Input.Append(input, Core.Server.Budget.IsShort ? NoReadAhead : Port.Settings.Input));
        CatchUp(ref outbox);
        return input.Length;
    }

    public override void OnWake(ref Outbox outbox) => CatchUp(ref outbox);

    public override void OnWritable(ref Outbox outbox) => CatchUp(ref outbox);

    public override void OnFinish(ref Outbox outbox)
    {
        if (_isClosingInOrder) return;

        CloseReason reason = outbox.CloseReason!.Value;
        if (!Input.HasEnded)
        {
            if (reason == CloseReason.PeerClosed) Port.SocketLog.ReadFin(_connection);
            Resume(Input.End(reason == CloseReason.PeerClosed ? null : ErrorFor(reason)));
        }
        _connection.SignalClosed();
        CatchUp(ref outbox);
    }

    public override void OnClose(CloseInfo info)
    {
        if (TryEnd(Ending.Lost)) Lose(info.Reason);
        // Another thread may be in the middle of ending it.
        Output.End().Queue();
        _writer.DropWhatTheEngineHas();

        // After a reset the application may still ask for its socket. For any other close the peer must not be kept waiting.
        if (info.Reason != CloseReason.ConnectionLost) _connection?.ReleaseSocket();
        _connection?.OnOutputDelivered();
    }

    public void OnInputUsed() => Core.Wake();

    public void OnSocketShared() => _writer.StopGathering();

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
        _connection.ReleaseSocket();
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

    /// <summary>The runtime resets a socket that is closed under a receive, unless it was shut down first. Then even an empty send fails.</summary>
    public void OnSocketDisposed()
    {
        bool isShutDown;
        using (var socket = new SocketLease(Core))
            isShutDown = Libc.IsSupportedLinux && LinuxSocket.Send(socket.Descriptor, [], isLast: false) < 0;
        Abort(isShutDown ? null : new ConnectionAbortedException("The application closed the socket."));
    }

    /// <summary>For a connection that Kestrel will never see.</summary>
    public void Refuse() => Abort(new ConnectionAbortedException("The endpoint has stopped."));

    public void CountSent(long bytes) => Core.Server.Workers.OfCurrentThread.Traffic.Of(Core.Listener.Index).BytesSent += bytes;

    private static Exception ErrorFor(CloseReason reason)
    {
        if (reason != CloseReason.ConnectionLost) return new ConnectionAbortedException($"The transport closed the connection: {reason}.");

        var reset = new SocketException((int)SocketError.ConnectionReset);
        return new ConnectionResetException(reset.Message, reset);
    }

    private void Resume(Continuation application)
    {
        if (application.Callback is null) return;

        if (Port.Settings.Dispatch == Dispatch.Auto) ((LoopConnection)Core).Threads!.Add(new Call(application.Callback, application.State));
        else if (Inline is not null) Inline.Run(application);
        else application.Queue();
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
        if (Inline is not null) _writer.Send();
        if (_writer.Continue(ref outbox) is { Callback: not null } writer)
        {
            Resume(writer);
            if (Inline is not null) _writer.Send();
        }
        ReportInput(ref outbox);

        if (_ending == Ending.None && Output.IsDone && !Output.HasFailed) Complete();
        if (_ending == Ending.Reset) outbox.Abort();
        else if (_ending == Ending.Lost) Core.AbortAfterCall(CloseReason.ConnectionLost);
        else if (_ending == Ending.Orderly && !_isClosingInOrder) CloseInOrder(ref outbox);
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
            // After an abort, only the bytes in the outbox are left, and a peer that never takes them mustn't stay.
            outbox.Connection.OwnTimeouts = Core.Timeouts with { SendTicks = Linger.StallTicks };
            return;
        }
        _isClosingInOrder = true;
        outbox.ResumeInput();
        outbox.OwesReplies = false;

        // Where the system doesn't say what has been delivered, a stop must still not wait for every idle client.
        if (Port.IsUnbound && !_writer.HasSentMuch && Core.ReadDelivery() is null) outbox.CloseWithoutLinger();
        else outbox.Close();
        // At a stop, Kestrel waits for the linger, within the host's time-out.
        if (Port.IsUnbound) _connection.SignalClosed();
        else _connection.OnOutputDelivered();
    }
}
