using System.Diagnostics;

namespace TcpKv.Engine.Core;

/// <summary>Takes a connection through its <see cref="ConnectionState"/>s, and knows why it is closing.</summary>
internal struct CloseSequence
{
    private byte _reason;
    private bool _skipsLinger;

    public ConnectionState State { get; private set; }

    public CloseReason Reason { readonly get => (CloseReason)_reason; private set => _reason = (byte)value; }

    /// <summary>Whether the run must abort the connection, now that no call to the handler is under way.</summary>
    public bool IsAbortWaiting { get; private set; }

    public bool EndsWithReset { get; private set; }

    /// <summary>Begins an orderly close, unless one has begun. The first reason stays.</summary>
    public void Begin(CloseReason reason, StreamStage? stage, ref Input input, ref Deadlines deadlines)
    {
        if (State != ConnectionState.Open) return;

        State = ConnectionState.Finishing;
        Reason = reason;
        if (stage is not { IsUpgrading: true }) return;

        input.Refuse();
        deadlines.PhaseDue = ServerContext.Never;
    }

    /// <summary>Comes before <see cref="Begin"/>. A stage's peer may have a close_notify of its own on the way.</summary>
    public void SkipLinger(bool hasStage) => _skipsLinger = State == ConnectionState.Open && !hasStage;

    /// <summary>The peer has sent more than was used, so the close must linger after all.</summary>
    public void NoteSpareInput() => _skipsLinger = false;

    /// <summary>A failure outranks whatever began the close.</summary>
    public void NoteFailure(Exception error)
    {
        Reason = error is OutOfMemoryException ? CloseReason.OutOfResources : CloseReason.HandlerFailed;
        _skipsLinger = false;
    }

    public void RequestAbort(CloseReason reason)
    {
        Reason = reason;
        IsAbortWaiting = true;
    }

    /// <summary>Tells the handler once it has seen all the input, and moves on once it owes no reply.</summary>
    public void ContinueFinishing(Connection connection, ref Input input, ref Output output, ref HandlerInvoker handler)
    {
        if (input.IsUnanswered) return;

        input.Clear(connection.Pool);
        if (handler.IsServing) handler.Finish(connection);

        // An abort that was asked for in this run is carried out in the next, and a FIN before it would say that all is well.
        if (connection.IsReplyOwed || connection.HandleIfMade is { IsAborting: true }) return;

        // Detached first, so that every push that was accepted is among the bytes moved.
        connection.HandleIfMade?.Detach();
        connection.HandleIfMade?.MovePushedBytesTo(ref output, overtakes: false);
        handler.End();
        State = ConnectionState.Flushing;
    }

    /// <summary>Sends FIN behind the last output. Returns whether the socket may be closed now.</summary>
    public bool ContinueClosing(Connection connection, ref Output output, ref Deadlines deadlines)
    {
        bool needsNoLinger = connection.HasInputEnded || _skipsLinger;
        if (State == ConnectionState.Flushing && !output.IsSendInFlight)
        {
            Debug.Assert(output.UnsentBytes == 0, "The FIN would overtake output.");

            // The close itself sends the FIN. Under Kestrel it may have to wait for the thread pool, so there the FIN goes first.
            if (needsNoLinger && !connection.BuffersOutput && !connection.Server.Options.IsTransport) return true;

            if (new Sender(connection, ref output, ref deadlines).TrySendFin())
            {
                // Closing with unread input makes the kernel send RST, which discards the replies still queued.
                State = ConnectionState.Lingering;
                Linger.Begin(connection, ref deadlines);
            }
        }
        return State == ConnectionState.Lingering && needsNoLinger;
    }

    /// <summary>The last step, from any other.</summary>
    public void End(CloseReason reason, bool reset)
    {
        Debug.Assert(State != ConnectionState.Closed, "A connection closes once.");
        State = ConnectionState.Closed;
        Reason = reason;
        EndsWithReset = reset;
    }
}
