using System.Text;
using System.Text.Json;
using TcpKv.Cli.ReadLog;

namespace TcpKv.Cli.Tests.ReadLog;

/// <summary>What <c>read-log</c> printed. It runs in the test's process, for the tests that need neither a pipe nor a kill.</summary>
internal sealed record PrintedLog(int Status, string Output, string Notices)
{
    /// <summary>An empty line, or half a line, throws.</summary>
    public IEnumerable<JsonElement> Lines => Output.Split('\n')[..^1].Select(line => JsonElement.Parse(line));

    public IEnumerable<ulong> Ids => Lines.Select(line => line.GetProperty("id").GetUInt64());

    public static PrintedLog Of(params string[] files) => Of(new ReadLogCommand.Settings { Files = files });

    public static PrintedLog From(string cursor, string log, bool follow = false) =>
        Of(new ReadLogCommand.Settings { Files = [log], Cursor = cursor, Follow = follow });

    private static PrintedLog Of(ReadLogCommand.Settings settings)
    {
        using var output = new MemoryStream();
        using var notices = new StringWriter();
        using var limit = new CancellationTokenSource(Wait.Limit);
        int status = ReadLogCommand.Print(settings, output, notices, limit.Token);
        return new PrintedLog(status, Encoding.UTF8.GetString(output.ToArray()), notices.ToString());
    }
}
