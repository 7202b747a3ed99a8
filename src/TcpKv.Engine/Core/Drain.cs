namespace TcpKv.Engine.Core;

/// <summary>
/// Says how long a stopping server goes on reading from a connection: until what has begun has arrived. That is a
/// handshake, one frame with any body that its call copies, the first request of a new connection, or a conversation
/// that the handler says it is in.
/// </summary>
internal readonly ref struct Drain(Connection connection, ref HandlerInvoker handler, ref Input input, ref Deadlines deadlines)
{
    private const long FirstRequestTicks = 2 * TimeSpan.TicksPerSecond;

    private readonly ref HandlerInvoker _handler = ref handler;
    private readonly ref Input _input = ref input;
    private readonly ref Deadlines _deadlines = ref deadlines;

    /// <summary>The last part of a drain's time, in which nothing more is read, so that connections can still close in order.</summary>
    public static TimeSpan ClosingTime(TimeSpan drainTimeout) => new(Math.Min(drainTimeout.Ticks / 4, TimeSpan.TicksPerSecond));

    /// <summary>Each run during a stop calls this.</summary>
    public void Continue()
    {
        if (connection.State == ConnectionState.Open || connection.Reason == CloseReason.Drain) _handler.AnnounceDrain(connection);
        if (connection.IsReplyOwed) connection.Server.StopCallers.Release(connection);
        if (connection.State != ConnectionState.Open) return;

        if (connection.Server.Phase != ServerPhase.Draining || !KeepsReading()) connection.BeginFinishing(CloseReason.Drain);
    }

    private bool KeepsReading()
    {
        if (_handler.IsInConversation) return true;
        if (!_input.IsDraining)
        {
            // Only the handler can tell whether the held bytes end inside a frame. Nothing is read until it has.
            if (_input.IsUnanswered) return true;

            Begin();
        }
        if (connection.IsHandshaking && connection.Stage!.HasBegun) return true;

        // The drain doesn't wait for the next frame too, since a busy peer is always in the middle of one.
        if (_input.HasEndedFrame) return _handler.Current?.TryHoldDrain() == true;
        if (connection.HasPartOfFrame || _input.IsUnanswered) return true;

        long due = _deadlines.ActiveAt + FirstRequestTicks;
        if (connection.Now >= due) return false;

        if (due < _deadlines.Armed) connection.Arm(due);
        return true;
    }

    private void Begin()
    {
        _input.IsDraining = true;
        if (connection.HasPartOfFrame)
        {
            _input.HasEndedFrame = false;
        }
        else if (connection.WantsInput && connection.HasUnreadInput())
        {
            _input.HasEndedFrame = false;
            _deadlines.NoteActivity(connection.Now);
        }
    }
}
