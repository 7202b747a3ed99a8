using System.Buffers;
using System.Net;
using System.Runtime;
using System.Text.Json;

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
        Append(json =>
        {
            json.WriteString("kind", isTransport ? "transport" : "engine");
            json.WriteString("model", options.Model.ToString());
            json.WriteBoolean("inlineCompletions", options.InlineCompletions);
            json.WriteString("dispatch", options.Dispatch.ToString());
            json.WriteBoolean("serverGC", GCSettings.IsServerGC);
            json.WriteNumber("runtime", Environment.Version.Major);
            json.WriteString("spinLimit", AppContext.GetData("System.Threading.ThreadPool.UnfairSemaphoreSpinLimit")?.ToString());
            json.WriteStartArray("ports");
            foreach ((string name, EndPoint endPoint) in ports)
            {
                json.WriteStartObject();
                json.WriteString("name", name);
                json.WriteString("endPoint", endPoint.ToString());
                json.WriteEndObject();
            }
            json.WriteEndArray();
        });

    /// <summary>Says that the model asked for can't run here, and why.</summary>
    public static void Refused(string reason) => Append(json => json.WriteString("refused", reason));

    private static void Append(Action<Utf8JsonWriter> writeFields)
    {
        if (Environment.GetEnvironmentVariable(FileVariable) is not { Length: > 0 } path) return;

        var line = new ArrayBufferWriter<byte>();
        using (var json = new Utf8JsonWriter(line))
        {
            json.WriteStartObject();
            json.WriteNumber("version", Version);
            json.WriteNumber("pid", Environment.ProcessId);
            writeFields(json);
            json.WriteEndObject();
        }
        line.Write("\n"u8);
        lock (Gate)
        {
            using var file = new FileStream(path, FileMode.Append, FileAccess.Write, FileShare.ReadWrite);
            file.Write(line.WrittenSpan);
        }
    }
}
