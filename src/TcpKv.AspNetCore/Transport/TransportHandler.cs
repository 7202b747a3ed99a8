using System.Diagnostics.CodeAnalysis;
using Microsoft.AspNetCore.Connections;
using Microsoft.AspNetCore.Http;
using TcpKv.AspNetCore.Pipes;
using TcpKv.Engine;
using TcpKv.Engine.Core;

namespace TcpKv.AspNetCore.Transport;

/// <summary>
/// The engine's side of one Kestrel connection: it fills the input pipe, empties the output pipe, and resumes the
/// application. The engine makes the <see cref="FrameHandler"/> calls, and any thread the <see cref="IPipeOwner"/> ones.
/// </summary>
[SuppressMessage("Design", "CA1001", Justification = "Kestrel disposes the connection that it was handed.")]
internal sealed class TransportHandler : FrameHandler, IPipeOwner
{
    [ThreadStatic]
    private static TransportHandler? _inlineOnThisThread;

    private readonly TransportListener _port;
    private readonly InputPipe _input;
    private readonly OutputPipe _output;
    private readonly bool _isInline;
    private Connection _core = null!;
    private TransportConnection _connection = null!;
    private object? _inlineCode;
    private HttpContext? _inlineRequest;
    private volatile bool _isAborted;

    public TransportHandler(TransportListener port)
    {
        _port = port;
        _isInline = port.Settings.Dispatch == Dispatch.Inline;
        _input = new InputPipe(this, port.Settings.MaxReadBytes);
        _output = new OutputPipe(this, port.Settings.MaxWriteBytes);
    }

    public InputPipe Input => _input;

    public OutputPipe Output => _output;

    internal override bool WaitsForInput => _input.IsReaderWaiting;

    internal override string BlockingCode => BlockingCodeName.Of(_inlineCode, _inlineRequest);

    internal override string BlockingAdvice => "await the slow work, or set TcpServer:Dispatch to ThreadPool";

    /// <summary>Lets the watchdog name the endpoint, if this thread is a loop and the request blocks it.</summary>
    public static void NoteRequest(HttpContext request) => _inlineOnThisThread?._inlineRequest = request;

    public override void OnConnect(ref Outbox outbox)
    {
        // Only the application knows when it has no more to say, so the peer's FIN must not end the connection.
        outbox.OwesReplies = true;
        _core = outbox.Core;
        _connection = new TransportConnection(this, _core, _port);
        if (!_port.TryOffer(_connection)) outbox.Abort();
    }

    public override int OnReceive(ReadOnlySpan<byte> input, ref Outbox outbox)
    {
        Resume(_input.Append(input));
        if (_isInline) MoveOutput(ref outbox);
        ReportInput(ref outbox);
        return input.Length;
    }

    public override void OnWake(ref Outbox outbox) => CatchUp(ref outbox);

    public override void OnWritable(ref Outbox outbox) => CatchUp(ref outbox);

    public override void OnFinish(ref Outbox outbox)
    {
        if (!outbox.OwesReplies) return;

        Resume(_input.End(outbox.CloseReason is { } reason and not CloseReason.PeerClosed ? ErrorFor(reason) : null));
        _connection.SignalClosed();
        CatchUp(ref outbox);
    }

    public override void OnClose(CloseInfo info)
    {
        if (!_input.IsOver) _input.End(ErrorFor(info.Reason)).Queue();
        _output.End().Queue();
        _connection?.OnSocketClosing();
    }

    // What the application flushes while it runs inline is collected as it returns. If another thread sees that state,
    // the output's gate still puts its bytes before that collection.
    public void OnOutput()
    {
        if (Volatile.Read(ref _inlineCode) is null) _core.Wake();
    }

    public void OnInputUsed() => _core.Wake();

    public void Abort(Exception reason)
    {
        _isAborted = true;
        _input.End(reason).Queue();
        _output.End().Queue();
        _core.Wake();
    }

    private static Exception ErrorFor(CloseReason reason) => reason == CloseReason.ConnectionLost
        ? new ConnectionResetException("Connection reset by peer")
        : new ConnectionAbortedException($"The transport closed the connection: {reason}.");

    private void CatchUp(ref Outbox outbox)
    {
        if (_isAborted)
        {
            outbox.Abort();
            return;
        }
        MoveOutput(ref outbox);
        ReportInput(ref outbox);
    }

    private void Resume(Continuation application)
    {
        if (application.Callback is null) return;
        if (!_isInline)
        {
            application.Queue();
            return;
        }

        _inlineCode = application.State ?? application.Callback;
        _inlineOnThisThread = this;
        try
        {
            application.Run();
        }
        finally
        {
            _inlineOnThisThread = null;
            Volatile.Write(ref _inlineCode, null);
        }
    }

    // It ends, since a writer waits only behind a full pipe, and the outbox takes no more than a pipe or two in one call.
    private void MoveOutput(ref Outbox outbox)
    {
        OutputPipe.Progress progress;
        Continuation writer;
        do
        {
            progress = _output.MoveTo(ref outbox, out writer);
            Resume(writer);
        }
        while (_isInline && writer.Callback is not null);

        if (progress == OutputPipe.Progress.Behind) outbox.RequestWritable();
        else if (progress == OutputPipe.Progress.Done && !_isAborted && outbox.OwesReplies) Close(ref outbox);
    }

    private void ReportInput(ref Outbox outbox)
    {
        if (_input.IsPaused) outbox.PauseInput();
        else outbox.ResumeInput();
        outbox.HeldBytes = _input.HeldBytes + _output.HeldBytes;
    }

    // As on Kestrel's sockets, the end of the output ends the input too.
    private void Close(ref Outbox outbox)
    {
        outbox.OwesReplies = false;
        // A stop doesn't wait for idle clients to notice it.
        if (_port.IsUnbound) outbox.CloseWithoutLinger();
        else outbox.Close();

        if (!_input.IsOver) _input.End(new ConnectionAbortedException("The application completed the connection's output.")).Queue();
        _connection.OnOutputDelivered();
    }
}
