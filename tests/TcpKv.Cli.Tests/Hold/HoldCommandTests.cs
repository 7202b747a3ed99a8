using System.Collections.Concurrent;
using System.Text;
using TcpKv.Cli.Hold;
using TcpKv.Cli.Tests.Load;

namespace TcpKv.Cli.Tests.Hold;

public sealed class HoldCommandTests
{
    [Fact]
    public void Every_connection_is_held_and_does_its_operations()
    {
        using var server = TestServer.Start(Contenders.Auto);
        using var tool = new ToolRun($"hold --Port {server.Port()} --Connections 100 --Rate 1000 --DurationSeconds 0.3 --Json FOLDER/report.json");

        tool.Expect(0, "All 100 connections established in", "PASS: held 100 connections");
        Assert.Equal(100, tool.Report.GetProperty("established").GetInt32());
        Assert.InRange(tool.Report.GetProperty("operations").GetInt32() + tool.Report.GetProperty("missed").GetInt32(), 299, 400);
    }

    [Fact]
    public void Connections_are_shared_among_servers_and_a_third_of_operations_are_reads()
    {
        var store = new ConcurrentDictionary<string, byte[]>();
        var seen = new ConcurrentBag<(int Server, string Key, bool IsRead)>();
        using FakeServer first = Recording(1), second = Recording(2);
        using var tool = new ToolRun($"hold --Servers localhost:{first.Port},127.0.0.1:{second.Port} --Connections 60 --Rate 3000 --DurationSeconds 0");

        tool.WaitFor("All 60 connections");
        Wait.Until(() => seen.Count >= 1500, "1,500 operations");
        tool.Interrupt();

        tool.Expect(0, "PASS");
        Assert.Equal(2, seen.DistinctBy(request => request.Server).Count());
        Assert.Equal(60, seen.DistinctBy(request => (request.Server, request.Key)).Count());
        Assert.InRange(seen.Average(request => request.IsRead ? 1.0 : 0), 0.25, 0.42);

        FakeServer Recording(int server) => FakeServer.Kv((keyBytes, written) =>
        {
            string key = Encoding.ASCII.GetString(keyBytes);
            seen.Add((server, key, written is null));
            return written is null ? store.GetValueOrDefault(key, []) : store[key] = written;
        });
    }

    [Theory]
    [InlineData("")]
    [InlineData("--Reconnect")]
    public void A_stale_value_fails_the_run(string flag)
    {
        byte[]? first = null;
        using var server = FakeServer.Kv((_, written) =>
        {
            first ??= written;
            return written ?? first ?? [];
        });
        using var tool = new ToolRun($"hold --Port {server.Port} --Connections 1 --Rate 500 --DurationSeconds 600 {flag}");

        tool.Expect(1, "wrong=1", "FAIL:", "WrongReply x 1");
    }

    [Fact]
    public void A_key_that_is_lost_without_a_drop_fails_the_run()
    {
        using var server = FakeServer.Kv((_, written) => written ?? []);
        using var tool = new ToolRun($"hold --Port {server.Port} --Connections 1 --Rate 500 --DurationSeconds 600 --Reconnect");

        tool.Expect(1, "and got ''");
    }

    [Fact]
    public void A_lost_connection_fails_the_run()
    {
        using var server = TestServer.Start(Contenders.Auto);
        using var tool = new ToolRun($"hold --Port {server.Port()} --Connections 20 --DurationSeconds 600");

        tool.WaitFor("All 20 connections");
        server.Stop();

        tool.Expect(1, "FAIL: 0 of 20 connections are established", "ConnectionLost x 20");
    }

    [Fact]
    public void With_reconnect_it_waits_for_a_restarted_server_and_accepts_that_the_keys_are_gone()
    {
        using var server = TestServer.Start(Contenders.Auto);
        using var tool = new ToolRun($"hold --Port {server.Port()} --Connections 50 --Rate 1000 --DurationSeconds 0 --Reconnect");
        tool.WaitFor("All 50 connections established in");

        server.Stop();
        tool.WaitFor("established=0/50");
        using var restarted = TestServer.Start(Contenders.Auto, "--Port", $"{server.Port()}");
        tool.WaitFor("All 50 connections established again");
        tool.Interrupt();

        tool.Expect(0, "drops=50 wrong=0 errors=0", "PASS");
    }

    [Fact]
    public void A_server_that_takes_too_few_is_reported_with_the_number_reached()
    {
        using var server = TestServer.Start(Contenders.Auto, "--MaxConnections", "10");
        using var tool = new ToolRun($"hold --Port {server.Port()} --Connections 15 --ConnectTimeoutSeconds 1");

        tool.Expect(1, "FAIL: 10 of 15 connections are established");
    }

    [Fact]
    public void A_server_that_falls_silent_times_out()
    {
        int requests = 0;
        using var server = new FakeServer(input => Interlocked.Increment(ref requests) > 1 ? [] : input[0] == 1 ? [3, 0] : [3, .. input[(4 + input[3])..]]);
        using var tool = new ToolRun($"hold --Port {server.Port} --Connections 1 --Rate 100 --DurationSeconds 600 --TimeoutSeconds 1");

        tool.Expect(1, "TimedOut x 1");
    }

    [Fact]
    public void Connections_open_no_faster_than_the_connect_rate()
    {
        using var server = TestServer.Start(Contenders.Auto);
        using var tool = new ToolRun($"hold --Port {server.Port()} --Connections 25 --ConnectRate 100 --DurationSeconds 0.01 --Json FOLDER/report.json");

        tool.Expect(0);
        Assert.InRange(tool.Report.GetProperty("connectSeconds").GetDouble(), 0.22, double.MaxValue);
    }

    [Theory]
    [InlineData("a, b-{1..3}:7001", "a b-1:7001 b-2:7001 b-3:7001")]
    [InlineData("n{09..10}", "n09 n10")]
    [InlineData("127.0.{0..1}.{1..2}", "127.0.0.1 127.0.0.2 127.0.1.1 127.0.1.2")]
    public void Ranges_in_a_list_are_expanded(string list, string names) => Assert.Equal(names.Split(' '), NameList.Expand(list));

    [Theory]
    [InlineData("--Servers 127.0.0.{3..1}", "The range {3..1} is empty")]
    [InlineData("--Servers 127.0.0.1:{1..999999999}", "at most 4096 entries")]
    [InlineData("--Servers 127.0.0.1,127.0.0.1", "listed twice")]
    [InlineData("--SourceAddresses here", "'here' is not an IP address")]
    [InlineData("--Rate 0", "--Rate must be")]
    public void A_bad_flag_is_named(string flags, string message)
    {
        using var server = new FakeServer(_ => null);
        using var tool = new ToolRun($"hold --Port {server.Port} {flags}");

        tool.Expect(2, message);
    }
}
