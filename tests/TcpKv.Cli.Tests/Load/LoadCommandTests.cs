using System.Text;
using System.Text.Json;

namespace TcpKv.Cli.Tests.Load;

public sealed class LoadCommandTests
{
    private const string Briefly = "--WarmUpSeconds 0 --DurationSeconds 0.1 --Connections 2";

    [Fact]
    public void A_clean_run_passes_and_saves_its_figures()
    {
        using var server = TestServer.Start(Contenders.Auto);
        using var tool = new ToolRun($"load --Port {server.Port()} --Keys 500 --Pipeline 8 {Briefly} --Json FOLDER/report.json");

        tool.Expect(0, "req/s", "p99.9", "Errors      none");
        JsonElement latency = tool.Report.GetProperty("latencyMicroseconds");
        Assert.True(tool.Report.GetProperty("passed").GetBoolean());
        Assert.InRange(tool.Report.GetProperty("requests").GetInt64(), 16, long.MaxValue);
        Assert.InRange(latency.GetProperty("p50").GetDouble(), double.Epsilon, latency.GetProperty("max").GetDouble());
    }

    [Fact]
    public void A_read_that_gives_another_keys_value_fails_the_run()
    {
        byte[] lastWritten = [];
        using var server = FakeServer.Kv((_, written) => lastWritten = written ?? lastWritten);
        using var tool = new ToolRun($"load --Port {server.Port} --Keys 100 --ReadShare 1 --Pipeline 20 {Briefly}");

        tool.Expect(1, "WrongReply x 2: Expected");
    }

    [Fact]
    public void A_wrong_reply_during_the_warm_up_fails_the_run()
    {
        int replies = 0;
        using var server = FakeServer.Kv((_, written) => Interlocked.Increment(ref replies) == 1 ? [] : written!);
        using var tool = new ToolRun($"load --Port {server.Port} --ReadShare 0 {Briefly.Replace("WarmUpSeconds 0", "WarmUpSeconds 0.1")}");

        tool.Expect(1, "WrongReply x 1");
    }

    [Theory]
    [InlineData("Kv --ReadShare 0", "\u0009\0", "WrongReply x 2")]
    [InlineData("Kv --ReadShare 0", "\u0004\u0008full\u001b[2J", "The server said 'full [2J'")]
    [InlineData("Kv --ReadShare 0 --ValueBytes 0", "\u0003\0\u0003\0", "no request was waiting for")]
    [InlineData("CoTcp --ReadShare 0", "\0\0\0\u0063\0\u0001\0", "no request was waiting for")]
    [InlineData("CoTcp --ReadShare 0", "\0\0\0\0\0\u0001\u0001", "got the code NotFound")]
    [InlineData("CoTcp --ReadShare 0", "\0\0\0\0\0\u0002\0x", "Expected '' and got 'x'")]
    [InlineData("CoTcp --ReadShare 0", "\0\0\0\0\0\0", "had no body")]
    [InlineData("Ingest --Window 1", "\u0001\0\0\0\0\0\0\0\0\0\0\0", "An ack had id 1 and skipped 0")]
    [InlineData("Ingest --Window 1", "\u0001\0\0\0\0\0\0\0\u0001\0\0\0", "An ack had id 1 and skipped 1")]
    [InlineData("Heartbeat", "HTTP/1.1 200 OK\r\n\r\n", "WrongReply x 2: The server said 200 OK")]
    [InlineData("Heartbeat", "SSH-2.0", "not an HTTP reply")]
    [InlineData("Heartbeat --KeepAlive", "HTTP/1.1 503 Full\r\n\r\n", "Refused x 2")]
    [InlineData("Heartbeat --KeepAlive", "HTTP/1.1 204 OK\r\nconnection: close\r\n\r\n", "--HeartbeatKeepAlive true")]
    public void A_bad_reply_fails_the_run_and_is_named(string protocol, string reply, string message)
    {
        using var server = new FakeServer(_ => Encoding.Latin1.GetBytes(reply));
        using var tool = new ToolRun($"load --Port {server.Port} --Protocol {protocol} {Briefly}");

        tool.Expect(1, message);
    }

    [Theory]
    [InlineData("Kv --ReadShare 0")]
    [InlineData("CoTcp --ReadShare 0")]
    [InlineData("Ingest")]
    [InlineData("Heartbeat")]
    public void Losing_every_connection_fails_the_run_at_once(string protocol)
    {
        using var server = new FakeServer(_ => null);
        using var tool = new ToolRun($"load --Port {server.Port} --Protocol {protocol} --Connections 3 --WarmUpSeconds 0 --DurationSeconds 600");

        tool.Expect(1, "ConnectionLost x 3");
    }

    [Fact]
    public void A_server_that_never_answers_fails_the_run()
    {
        using var server = new FakeServer(_ => []);
        using var load = new ToolRun($"load --Port {server.Port} --ReadShare 0 --TimeoutSeconds 1 {Briefly}");
        using var fill = new ToolRun($"load --Port {server.Port} --TimeoutSeconds 1 {Briefly}");

        load.Expect(1, "2 connections never got a reply");
        fill.Expect(1, "Cannot write the keys. No reply within 1 s");
    }

    [Fact]
    public void A_server_that_stops_answering_times_out()
    {
        int replies = 0;
        using var server = new FakeServer(_ => Interlocked.Increment(ref replies) == 1 ? [3, 0] : []);
        using var tool = new ToolRun($"load --Port {server.Port} --ReadShare 0 --ValueBytes 0 --Connections 1 --WarmUpSeconds 0.1 --DurationSeconds 0.1 --TimeoutSeconds 1");

        tool.Expect(1, "TimedOut x 1");
    }

    [Fact]
    public void A_store_that_is_too_small_for_the_keys_is_named()
    {
        using var server = TestServer.Start(Contenders.Auto, "--MaxMemoryMb", "16", "--CoTcpPort", "0");
        using var tool = new ToolRun($"load --Protocol CoTcp --Port {server.Port("CoTCP")} --ValueBytes 500000 {Briefly}");

        tool.Expect(1, "of the 100,000 keys could be written", "Lower --Keys");
    }

    [Fact]
    public void An_interrupted_run_reports_what_it_measured()
    {
        using var server = TestServer.Start(Contenders.Auto);
        using var tool = new ToolRun($"load --Port {server.Port()} --Keys 10 --Rate 200 --WarmUpSeconds 0 --DurationSeconds 600 --Json FOLDER/report.json");

        tool.WaitFor("Measuring,");
        tool.Interrupt();

        tool.Expect(130, "Throughput");
        Assert.True(tool.Report.GetProperty("interrupted").GetBoolean());
    }

    [Theory]
    [InlineData("--Connections 0", "--Connections must be from 1")]
    [InlineData("--Connections many", "--Connections")]
    [InlineData("--ReadShare 50", "--ReadShare must be from 0 to 1")]
    [InlineData("--Rate NaN", "--Rate must be")]
    [InlineData("--ValueBytes 256", "--ValueBytes must be from 0 to 255")]
    [InlineData("--KeyBytes 2", "at most 256 --Keys")]
    [InlineData("--Workers 5 --Rate 5", "Give one of them")]
    [InlineData("--Window 5", "--Window has no effect with --Protocol Kv")]
    [InlineData("--Protocol 9", "--Protocol")]
    [InlineData("--Protocol Heartbeat --Pipeline 2", "--Pipeline needs --KeepAlive")]
    [InlineData("--Protocol CoTcp --Workers 5000 --ValueBytes 1000000", "exceed 1 GiB")]
    [InlineData("--DurationSeconds 0", "--DurationSeconds must be")]
    [InlineData("--Json FOLDER/missing/report.json", "--Json")]
    public void A_bad_flag_is_named_before_anything_is_sent(string flags, string message)
    {
        using var server = new FakeServer(_ => null);
        using var tool = new ToolRun($"load --Port {server.Port} {flags}");

        tool.Expect(2, message);
    }
}
