using System.Diagnostics;

namespace TcpKv.Engine.Core;

/// <summary>Gives each connection an <see cref="Activity"/>, if anything listens to the source <c>TcpKv.Engine</c>.</summary>
internal static class ConnectionActivity
{
    private static readonly ActivitySource Source = new("TcpKv.Engine");

    /// <summary>It becomes the current one, which the handler's calls then keep.</summary>
    public static void Begin(Connection connection)
    {
        if (!Source.HasListeners() || Source.StartActivity("TcpKv.Connection", ActivityKind.Server) is not { } activity) return;

        ConnectionHandle handle = connection.Handle;
        handle.Activity = activity;
        activity.SetTag("tcpkv.port", connection.Listener.Options.Name);
        activity.SetTag("tcpkv.connection.id", handle.Id);
        activity.SetTag("client.address", handle.RemoteEndPoint?.Address.ToString());
        activity.SetTag("client.port", handle.RemoteEndPoint?.Port);
    }

    public static void End(Connection connection)
    {
        if (connection.HandleIfMade is not { Activity: { } activity } handle) return;

        try
        {
            activity.SetTag("tcpkv.close.reason", connection.Reason.ToString());
            if (connection.Reason == CloseReason.HandlerFailed) activity.SetStatus(ActivityStatusCode.Error);
            activity.Stop();
        }
        catch (Exception error)
        {
            // A listener is the application's code, and the close has yet to give back the slot and the socket.
            connection.Server.Log.HandlerFailed(connection.Listener.Options.Name, handle, error);
        }
    }
}
