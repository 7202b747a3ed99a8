using System.Text.Json;
using TcpKv.Cli.Load;
using TcpKv.Client;

namespace TcpKv.Cli.Tests.Load;

public sealed class ServerRestartTests
{
    [Theory, InlineData("GET", null, null), InlineData("GET", 200.0, null), InlineData("POST", null, 3)]
    public async Task An_HTTP_load_goes_on_when_the_server_is_back_and_counts_what_failed_meanwhile(string method, double? rate, int? workers)
    {
        int served = 0;
        using var server = new FakeServer(
            _ =>
            {
                Interlocked.Increment(ref served);
                return "HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n"u8.ToArray();
            },
            closesAfterReply: true);
        var workload = new Workload { Protocol = LoadProtocol.Http, Http = HttpFlags.ToRequests(method, ["/"], [], null), Connections = 2, Rate = rate, Workers = workers };
        using LoadSession session = await LoadSession.OpenAsync(new ServerAddress("127.0.0.1", server.Port), workload, default);
        using var enough = new CancellationTokenSource();
        Task<LoadResult> running = session.RunAsync(3 * Wait.Limit, enough.Token);
        try
        {
            WaitUntil(() => session.Progress.Requests > 2, "the first replies");
            server.StopListening();
            WaitUntil(() => session.Progress.Errors >= 6, "more failures than connections");
            long answeredBefore = session.Progress.Requests;
            server.Listen();
            WaitUntil(() => session.Progress.Requests > answeredBefore + 10, "the load to go on");
        }
        finally
        {
            await enough.CancelAsync();
            await running;
        }

        LoadResult result = await running;
        Assert.Equal([ErrorKind.ConnectFailed], result.Errors.Select(error => error.Kind).Where(kind => kind != ErrorKind.ConnectionLost));
        Assert.InRange(result.Requests, 14, Volatile.Read(ref served));

        // A load that ends early has errors that say why.
        void WaitUntil(Func<bool> holds, string what) => Wait.Until(() => holds() || running.IsCompleted, what);
    }

    /// <summary>Load and hold share this code. In a network whose only local port is the server's, every connect reaches itself.</summary>
    [SkippableFact]
    public void A_socket_that_connects_to_itself_while_the_server_is_away_is_refused_and_not_a_wrong_reply()
    {
        Programs.SkipUnless(OperatingSystem.IsLinux() && Environment.IsPrivilegedProcess, "Network namespaces need root, on Linux.");
        Programs.Require("ip", "iproute2");
        const string Script = """
            ip link set lo up && echo 40000 40000 > /proc/sys/net/ipv4/ip_local_port_range && exec "$0" hold --Port 40000 --Connections 1
            """;

        using var tool = new ProgramRun(Programs.Require("unshare", "util-linux"), "--net", "sh", "-c", Script, Examples.ToolPath);

        tool.WaitFor("wrong=0 errors=0 (waiting for 127.0.0.1:40000: Connection refused)");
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
