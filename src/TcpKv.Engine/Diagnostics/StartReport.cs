using System.Net;
using System.Runtime;
using System.Text;
using System.Text.Json.Nodes;

namespace TcpKv.Engine.Diagnostics;

/// <summary>
/// Tells the tool that started this process what really runs in it. Each report is a line of JSON, added to the file
/// that the tool names in an environment variable. Without the variable, nothing is written.
/// </summary>
internal static class StartReport
{
    public const string FileVariable = "TCPKVTOOL_REPORT_FILE";
    public const int Version = 1;

    private static readonly Lock Gate = new();

    public static void Started(TcpServerOptions options, bool isTransport, IEnumerable<Listener> ports) =>
        Started(options, isTransport, ports.SelectMany(port => port.EndPoints.Select(endPoint => (port.Options.Name, endPoint))));

    /// <param name="options">Its model is the one in use, never Auto.</param>
    /// <param name="isTransport">Whether the ports are Kestrel's endpoints, and not a <see cref="FrameHandler"/>'s.</param>
    /// <param name="ports">Ports that now accept connections. Later reports may add more.</param>
    public static void Started(TcpServerOptions options, bool isTransport, IEnumerable<(string Name, EndPoint EndPoint)> ports) =>
        Append(report =>
        {
            report["kind"] = isTransport ? "transport" : "engine";
            report["model"] = options.Model.ToString();
            report["inlineCompletions"] = options.InlineCompletions;
            report["dispatch"] = options.Dispatch.ToString();
            report["serverGC"] = GCSettings.IsServerGC;
            report["runtime"] = Environment.Version.Major;
            report["spinLimit"] = SpinLimit.InRuntimeConfig;
            report["ports"] = new JsonArray([.. ports.Select(port => new JsonObject { ["name"] = port.Name, ["endPoint"] = port.EndPoint.ToString() })]);
        });

    /// <summary>Says that the model asked for can't run here, and why.</summary>
    public static void Refused(string reason) => Append(report => report["refused"] = reason);

    private static void Append(Action<JsonObject> addFields)
    {
        if (Environment.GetEnvironmentVariable(FileVariable) is not { Length: > 0 } path) return;

        var report = new JsonObject { ["version"] = Version, ["pid"] = Environment.ProcessId };
        addFields(report);
        lock (Gate)
        {
            using var file = new FileStream(path, FileMode.Append, FileAccess.Write, FileShare.ReadWrite);
            file.Write(Encoding.UTF8.GetBytes(report.ToJsonString() + "\n"));
        }
    }
}
