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
/// as Kestrel's sockets would. The engine calls the members of <see cref="FrameHandler"/>, and any thread may call the others.
/// </summary>
[SuppressMessage("Design", "CA1001", Justification = "Kestrel disposes the connection that it was handed.")]
internal sealed class TransportHandler : FrameHandler, IInputSource
{
    private const string CompletedGracefully = "The Socket transport's send loop completed gracefully.";

    // While memory is short, nothing is read ahead for an application that isn't reading.
    private static readonly Thresholds NoReadAhead = new(BlockPool.SmallBytes, BlockPool.SmallBytes / 2);

    private readonly SocketWriter _writer;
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

    public TransportConnection Context { get; private set; } = null!;

    internal override bool WaitsForInput => Input.IsReaderWaiting;

    internal override string BlockingCode => Inline?.BlockingCode ?? base.BlockingCode;

    internal override string BlockingAdvice => "await the slow work, or set TcpServer:Dispatch to Auto";

    public override void OnConnect(ref Outbox outbox)
    {
        // Only the application knows when it has no more to say, so the peer's FIN must not end the connection.
        outbox.OwesReplies = true;
        Core = outbox.Core;
        Context = new TransportConnection(this);
        if (!Port.TryOffer(this)) Refuse();
    }

    public override int OnReceive(ReadOnlySpan<byte> input, ref Outbox outbox)
    {
        _writer.NoteInput();
        Resume(Input.Append(input, Core.Server.Budget.IsShort ? NoReadAhead : Port.Settings.Input));
        Synchronize(ref outbox);
        return input.Length;
    }

    public override void OnWake(ref Outbox outbox) => Synchronize(ref outbox);

    public override void OnWritable(ref Outbox outbox) => Synchronize(ref outbox);

    public override void OnFinish(ref Outbox outbox)
    {
        if (_isClosingInOrder) return;

        CloseReason reason = outbox.CloseReason!.Value;
        if (!Input.HasEnded)
        {
            if (reason == CloseReason.PeerClosed) Port.SocketLog.ConnectionReadFin(Context.ConnectionId);
            Resume(Input.End(reason == CloseReason.PeerClosed ? null : ErrorFor(reason)));
        }
        Context.SignalClosed();
        Synchronize(ref outbox);
    }

    public override void OnClose(CloseInfo info)
    {
        if (TryEnd(Ending.Lost)) EndPipes(info.Reason);

        // Another thread may be in the middle of ending the connection, and may not have ended the output yet.
        Output.End().Queue();
        _writer.DropUnsent();

        // After a reset the application may still ask for its socket. For any other close the peer must not be kept waiting.
        if (info.Reason != CloseReason.ConnectionLost) Context?.ReleaseSocket();
        Context?.OnOutputDelivered();
    }

    public void OnInputUsed() => Core.Wake();

    public void OnSocketShared() => _writer.StopGathering();

    public void OnOutputCompleted(Exception? error)
    {
        if (error is not null)
        {
            if (_ending == Ending.None) Port.SocketLog.ConnectionError(Context.ConnectionId, error);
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

        EndPipes(CloseReason.ConnectionLost);
        Core.Wake();
    }

    /// <param name="reason">Null asks for an orderly close, as Kestrel does when a client has half-closed.</param>
    public void Abort(Exception? reason)
    {
        // On Kestrel's sockets, what was flushed a moment ago has usually left.
        _writer.Send();
        Context.ReleaseSocket();
        bool isOrderly = reason is null || Port.Settings.FinOnError;
        if (TryEnd(isOrderly ? Ending.Orderly : Ending.Reset))
        {
            if (isOrderly) Port.SocketLog.ConnectionWriteFin(Context.ConnectionId, reason?.Message ?? CompletedGracefully);
            else Port.SocketLog.ConnectionWriteRst(Context.ConnectionId, reason!.Message);
            Input.End(reason ?? new ConnectionAbortedException(CompletedGracefully)).Queue();
            Output.End().Queue();
            Core.Wake();
        }
        Context.OnOutputDelivered();
    }

    /// <summary>The runtime resets a socket that is closed under a receive, unless it was shut down first. Then even an empty send fails.</summary>
    public void OnSocketDisposed()
    {
        bool isShutDown;
        using (var socket = new SocketLease(Core))
            isShutDown = Libc.IsSupportedLinux && LinuxSocket.Send(socket.Descriptor, [], isLast: false) < 0;
        Abort(isShutDown ? null : new ConnectionAbortedException("The application closed the socket."));
    }

    /// <summary>Resets a connection that Kestrel will never see.</summary>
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

    private void EndPipes(CloseReason reason)
    {
        if (Context is null) return;
        if (reason == CloseReason.ConnectionLost) Port.SocketLog.ConnectionReset(Context.ConnectionId);
        if (!Input.HasEnded) Input.End(ErrorFor(reason)).Queue();
        Output.End().Queue();
    }

    /// <summary>Tells the engine what the application has done to the pipes since the last call.</summary>
    private void Synchronize(ref Outbox outbox)
    {
        if (Inline is not null) _writer.Send();
        if (_writer.Continue(ref outbox) is { Callback: not null } writer)
        {
            Resume(writer);
            if (Inline is not null) _writer.Send();
        }
        ApplyBackPressure(ref outbox);

        if (_ending == Ending.None && Output.IsDone && !Output.HasFailed) Complete();
        if (_ending == Ending.Reset) outbox.Abort();
        else if (_ending == Ending.Lost) Core.AbortAfterCall(CloseReason.ConnectionLost);
        else if (_ending == Ending.Orderly && !_isClosingInOrder) CloseInOrder(ref outbox);
    }

    private void ApplyBackPressure(ref Outbox outbox)
    {
        outbox.HeldBytes = Input.ReportedBytes + _writer.ReportedBytes;
        if (Input.IsPaused == _isPaused) return;

        _isPaused = !_isPaused;
        if (_isPaused)
        {
            outbox.PauseInput();
            Port.SocketLog.ConnectionPause(Context.ConnectionId);
        }
        else
        {
            outbox.ResumeInput();
            Port.SocketLog.ConnectionResume(Context.ConnectionId);
        }
    }

    // As on Kestrel's sockets, the end of the output ends the input too.
    private void Complete()
    {
        if (!TryEnd(Ending.Orderly)) return;

        Port.SocketLog.ConnectionWriteFin(Context.ConnectionId, CompletedGracefully);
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

        if (Port.IsUnbound && Linger.CanSkipAtStop(Core.ReadDelivery(), Output.FlushedBytes)) outbox.CloseWithoutLinger();
        else outbox.Close();

        // At a stop, Kestrel waits for the linger, within the host's time-out.
        if (Port.IsUnbound) Context.SignalClosed();
        else Context.OnOutputDelivered();
    }
}
