using System.Text.Json;
using System.Text.RegularExpressions;

namespace TcpKv.Cli.Tests.Load;

public sealed class ServerRestartTests
{
    [Theory, InlineData(""), InlineData("--Rate 200"), InlineData("--Workers 3 --Method POST")]
    public void An_HTTP_load_goes_on_when_the_server_is_back_and_counts_what_failed_meanwhile(string flags)
    {
        int served = 0;
        byte[]? Answer(byte[] request)
        {
            Interlocked.Increment(ref served);
            return "HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n"u8.ToArray();
        }

        int port = FreePort.Find();
        using var before = new FakeServer(Answer, closesAfterReply: true, port);
        using var run = new ToolRun($"load --Url / --Port {port} --Connections 2 --DurationSeconds 600 --WarmUpSeconds 0 {flags} --Json FOLDER/report.json");
        Wait.Until(() => Volatile.Read(ref served) > 2, "the first replies");

        before.Dispose();
        run.WaitUntil(output => Regex.IsMatch(output, @"\d\d errors"), "more failures than connections");
        int servedBefore = Volatile.Read(ref served);
        using var after = new FakeServer(Answer, closesAfterReply: true, port);
        Wait.Until(() => Volatile.Read(ref served) > servedBefore + 10, "the load to go on");
        run.Interrupt();

        run.Expect(ExitCodes.Interrupted, "ConnectFailed");
        Assert.InRange(run.Report.GetProperty("requests").GetInt64(), servedBefore + 1, served);
    }

    [Fact]
    public void Each_scheduled_request_to_a_server_that_drops_connections_counts_once()
    {
        int dropped = 0;
        using var server = new FakeServer(_ =>
        {
            Interlocked.Increment(ref dropped);
            return null;
        });

        using var run = new ToolRun($"load --Url / --Port {server.Port} --Connections 4 --Rate 100 --DurationSeconds 0.3 --WarmUpSeconds 0 --Json FOLDER/report.json");

        run.Expect(ExitCodes.Failure, "ConnectionLost");
        JsonElement lost = Assert.Single(run.Report.GetProperty("errors").EnumerateArray());
        Assert.Equal(dropped, lost.GetProperty("count").GetInt32());
        Assert.Equal(30, dropped + run.Report.GetProperty("missed").GetInt32());
    }
}
