namespace TcpKv.Engine.Core;

/// <summary>What other threads have asked of a connection through its handle.</summary>
[Flags]
internal enum Commands
{
    None = 0,

    /// <summary>Pushed bytes are waiting.</summary>
    Send = 1,
    Wake = 2,
    Close = 4,

    /// <summary>The peer has fallen too far behind the pushes.</summary>
    Overflow = 8,
    Abort = 16,
}

/// <summary>Carries out a handle's <see cref="Commands"/>, on the connection's own thread.</summary>
internal readonly ref struct Inbox(Connection connection, ConnectionHandle handle, ref Output output)
{
    private readonly ref Output _output = ref output;

    /// <summary>Whether a command that was held back could be carried out now.</summary>
    public bool HasWork => connection.State < ConnectionState.Flushing
        && ((IsPending(Commands.Send) && CanTakePushes) || (IsPending(Commands.Wake) && !_output.IsSocketBehind));

    private bool PushesOvertake => connection.Listener.Options.PushesOvertakePendingReplies;

    private bool CanTakePushes => !_output.HoldsPushes && !(PushesOvertake ? _output.IsSocketBehind : _output.IsFull);

    public void Process()
    {
        // Read once, so that a close is never seen without the bytes that were pushed before it.
        Commands commands = handle.Pending;
        if ((commands & Commands.Abort) != 0) connection.Abort(CloseReason.HandlerClosed);
        if (connection.State >= ConnectionState.Flushing) return;

        if ((commands & Commands.Overflow) != 0)
        {
            connection.Abort(CloseReason.SlowReceiver);
            return;
        }
        if (!_output.IsSocketBehind && handle.Take(Commands.Wake) != 0) connection.Call(Callback.Wake);
        if ((commands & Commands.Send) != 0 && CanTakePushes) handle.MovePushedBytesTo(ref _output, PushesOvertake);
        // The command stays set, which is what makes the handle refuse later pushes.
        if ((commands & Commands.Close) != 0) connection.RefuseInput(CloseReason.HandlerClosed);
    }

    private bool IsPending(Commands command) => (handle.Pending & command) != 0;
}
