using System.Diagnostics;

namespace TcpKv.Engine.Core;

/// <summary>Gives each connection an <see cref="Activity"/>, if anything listens to the source <c>TcpKv.Engine</c>.</summary>
internal static class ConnectionActivity
{
    private static readonly ActivitySource Source = new("TcpKv.Engine");

    /// <summary>
    /// It becomes the current one, which the handler's calls then keep, so its listeners must hear of its start on this thread.
    /// Under Kestrel no application code would see it, so there they hear of it away from the loop.
    /// </summary>
    public static void Begin(Connection connection)
    {
        if (Source.HasListeners()) Start(connection.Handle, connection.Listener);
    }

    public static void End(Connection connection)
    {
        if (connection.HandleIfMade is { IsTraced: true } handle) Stop(handle, connection.Reason, connection.Server.Telemetry);
    }

    private static void Start(ConnectionHandle handle, Listener port)
    {
        DateTime now = DateTime.UtcNow;
        handle.IsTraced = true;
        if (port.Server.Options.IsTransport) port.Server.Telemetry.Post(Create);
        else TelemetryQueue.Guard(Create);

        void Create()
        {
            handle.Activity = Source.CreateActivity("TcpKv.Connection", ActivityKind.Server);
            handle.Activity?.SetTag("tcpkv.port", port.Options.Name)
                .SetTag("tcpkv.connection.id", handle.Id)
                .SetTag("client.address", handle.RemoteEndPoint?.Address.ToString())
                .SetTag("client.port", handle.RemoteEndPoint?.Port)
                .SetStartTime(now)
                .Start();
        }
    }

    private static void Stop(ConnectionHandle handle, CloseReason reason, TelemetryQueue telemetry)
    {
        DateTime now = DateTime.UtcNow;
        TelemetryQueue.Guard(() => telemetry.Post(() =>
        {
            if (reason == CloseReason.HandlerFailed) handle.Activity?.SetStatus(ActivityStatusCode.Error);
            handle.Activity?.SetTag("tcpkv.close.reason", reason.ToString()).SetEndTime(now).Stop();
        }));
    }
}
