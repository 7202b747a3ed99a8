namespace TcpKv.Engine.Async;

/// <summary>The waits of a session's writers for a slow peer. If the connection takes no more output, its close cancels them.</summary>
internal static class BackPressure
{
    /// <summary>Waits while the output is full.</summary>
    public static ValueTask WaitForRoomAsync(Session session)
    {
        if (session.IsInContext && session.Outbox is { IsWritable: true, IsFull: false }) return default;
        if (session.Context.IsBlocked && session.Queue.HasRoom) return default;

        Task room = session.Queue.WaitForRoom();
        session.Do(0, static (session, _) => CheckForRoom(session));
        return new ValueTask(room);
    }

    /// <summary>Waits, unless under <paramref name="bytes"/> are unsent, until the socket has taken all but the latest writes.</summary>
    public static ValueTask WaitForSocketAsync(Session session, int bytes)
    {
        if (session.MayActNow() && session.Outbox.IsWritable && session.Outbox.UnsentBytes < bytes) return default;

        Task taken = session.Queue.WaitForRoom();
        session.Do(0, static (session, _) => session.Outbox.RequestWritable());
        return new ValueTask(taken);
    }

    private static void CheckForRoom(Session session)
    {
        if (!session.Outbox.IsWritable) return;

        if (session.Outbox.IsFull) session.Outbox.RequestWritable();
        else session.Queue.ReleaseWriters();
    }
}
