namespace TcpKv.Engine.Core;

/// <summary>Gives back all that a closed connection holds, except its socket, and tells whoever must know of the close.</summary>
internal static class Teardown
{
    public static void Run(Connection connection, ref Input input, ref Output output, ref HandlerInvoker handler, in Deadlines deadlines)
    {
        handler.End();
        connection.HandleIfMade?.AnnounceClose();
        connection.HandleIfMade?.DropHeldBytes();
        input.Clear(connection.Pool);
        output.Clear(connection.Pool);
        if (deadlines.Armed != ServerContext.Never) connection.Arm(ServerContext.Never);

        input.CountAsPaused(connection, isPaused: false);
        connection.Server.Closes.Count(connection.Reason);
        connection.Traffic.Closed++;

        handler.AnnounceClose(connection, output.AbandonedReplies);
        ConnectionActivity.End(connection);
        connection.Stage?.Close(connection);
        connection.Limiter.Close();
    }
}
