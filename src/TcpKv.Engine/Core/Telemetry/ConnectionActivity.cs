using System.Diagnostics;

namespace TcpKv.Engine.Core;

/// <summary>Gives each connection an <see cref="Activity"/>, if anything listens to the source <c>TcpKv.Engine</c>.</summary>
internal static class ConnectionActivity
{
    private static readonly ActivitySource Source = new("TcpKv.Engine");

    /// <summary>It becomes the current one, which the handler's calls then keep. So its listeners must hear of its start on this thread.</summary>
    public static void Begin(Connection connection)
    {
        if (Source.HasListeners()) Start(connection.Handle, connection.Listener.Options.Name);
    }

    public static void End(Connection connection)
    {
        if (connection.HandleIfMade?.Activity is { } activity) Stop(activity, connection.Reason, connection.Server.Telemetry);
    }

    private static void Start(ConnectionHandle handle, string port) => TelemetryQueue.Guard(() =>
    {
        handle.Activity = Source.CreateActivity("TcpKv.Connection", ActivityKind.Server);
        handle.Activity?.SetTag("tcpkv.port", port)
            .SetTag("tcpkv.connection.id", handle.Id)
            .SetTag("client.address", handle.RemoteEndPoint?.Address.ToString())
            .SetTag("client.port", handle.RemoteEndPoint?.Port)
            .Start();
    });

    private static void Stop(Activity activity, CloseReason reason, TelemetryQueue telemetry) => TelemetryQueue.Guard(() =>
    {
        activity.SetTag("tcpkv.close.reason", reason.ToString()).SetEndTime(DateTime.UtcNow);
        if (reason == CloseReason.HandlerFailed) activity.SetStatus(ActivityStatusCode.Error);
        telemetry.Post(activity.Stop);
    });
}
