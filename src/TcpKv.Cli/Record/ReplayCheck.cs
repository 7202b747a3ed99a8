using System.Text;
using TcpKv.Cli.Load;
using TcpKv.Cli.Load.Scripts;
using TcpKv.Client;
using TcpKv.Services.Options;

namespace TcpKv.Cli.Record;

/// <summary>Finds what will keep a script from replaying.</summary>
internal static class ReplayCheck
{
    public static IEnumerable<string> Problems(IEnumerable<Exchange> exchanges)
    {
        foreach (Exchange exchange in exchanges)
        {
            if (exchange.Reply.AsSpan().StartsWith("HTTP/1.1 100"u8) || HasField(exchange.Send, "Expect: 100-continue"))
                yield return "A request has Expect: 100-continue, so its head and body were taken for two requests. Use --Url with --Method and --Body, or record without it.";
            else if (EndsHttpConnection(exchange.Reply))
                yield return "The server closes the connection after a reply, and a script keeps its connections. Use --Url, which connects again.";
            else if (exchange.Send.AsSpan().StartsWith("PRI * HTTP/2.0"u8) || exchange.Reply.AsSpan().StartsWith("HTTP/1.1 101"u8))
                yield return "The connection speaks HTTP/2 or WebSocket, whose frames depend on those before. Give your client to compare as --LoadCommand.";
        }
    }

    /// <summary>Reads the saved file as <c>load</c> will.</summary>
    public static IEnumerable<string> ProblemsOfFile(string path)
    {
        try
        {
            Script.Read(path);
            return [];
        }
        catch (Exception error) when (error is CliException or OptionException)
        {
            return [error.Message];
        }
    }

    /// <summary>
    /// Runs the connect steps on one new connection, since no recording can show that a challenge will differ next time. The requests
    /// aren't sent, because that would repeat the client's work on a real server.
    /// </summary>
    public static async Task<string[]> ProblemsOfConnectingAsync(Script script, ServerAddress server)
    {
        try
        {
            // Ctrl+C may be what ended the recording, so only the workload's time-out ends this.
            var workload = new Workload { Protocol = LoadProtocol.Script, Script = script, Connections = 1 };
            using LoadSession session = await LoadSession.OpenAsync(server, workload, CancellationToken.None);
            return [];
        }
        catch (CliException error)
        {
            return
            [
                $"Its connect steps failed when they were sent again. {error.Message.TrimEnd('.')}. A script can't answer a challenge, or use a code "
                + "that works only once: for such a login, give your client to compare as --LoadCommand.",
            ];
        }
    }

    private static bool EndsHttpConnection(byte[] reply) => reply.AsSpan().StartsWith("HTTP/1.0"u8)
        ? !HasField(reply, "Connection: keep-alive")
        : reply.AsSpan().StartsWith("HTTP/1."u8) && HasField(reply, "Connection: close");

    private static bool HasField(byte[] message, string field) => message.AsSpan().IndexOf("\r\n\r\n"u8) is > 0 and int end
        && Encoding.Latin1.GetString(message, 0, end).Contains($"\r\n{field}", StringComparison.OrdinalIgnoreCase);
}
