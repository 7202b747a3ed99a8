using System.Buffers;
using System.Collections.Concurrent;
using System.Text;
using CsCheck;
using TcpKv.Cli.Load;

namespace TcpKv.Cli.Tests.Load;

public sealed class HttpTests
{
    private const string Brief = "--Connections 2 --DurationSeconds 0.05 --WarmUpSeconds 0";
    private const string Ok = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi";

    [Theory]
    [InlineData("GET", "HTTP/1.1 200 OK\r\ncontent-length: 5\r\n\r\nhello")]
    [InlineData("GET", "HTTP/1.1 200 \nContent-Length:\t2, 2 \n\nhi")]
    [InlineData("GET", "HTTP/1.1 200 OK\r\nA: b\r\n Content-Length: 9\r\nContent-Length:\r\n 2\r\n\r\nhi")]
    [InlineData("GET", "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n00A ;x=y\r\n0123456789\r\n0\r\nT: v\r\n\r\n")]
    [InlineData("GET", "HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip, Chunked\r\nContent-Length: 1\r\n\r\n0\r\n\r\n")]
    [InlineData("GET", "HTTP/1.1 204 No Content\r\n\r\n")]
    [InlineData("GET", "HTTP/1.1 304 Not Modified\r\nContent-Length: 100\r\n\r\n")]
    [InlineData("GET", "HTTP/1.0 200 OK\r\nConnection: Keep-Alive\r\nContent-Length: 0\r\n\r\n")]
    [InlineData("POST", "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + Ok)]
    [InlineData("GET", "\r\n\n" + Ok)]
    [InlineData("GET", Ok + "\r\n")]
    [InlineData("HEAD", "HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\n")]
    [InlineData("HEAD", "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")]
    public void A_reply_ends_where_it_says_however_it_is_cut(string method, string reply)
    {
        foreach (int cut in (int[])[1, 7, 1000])
        {
            var tally = new Tally();
            ScriptTests.Feed(Asking(method), reply + reply, cut, tally);
            Assert.Equal(2, tally.Answered);
        }
    }

    [Theory]
    [InlineData("SSH-2.0\r\n")]
    [InlineData("HTTP/1.1 20 OK\r\n\r\n")]
    [InlineData("HTTP/1.1 101 Switching Protocols\r\n\r\n")]
    [InlineData("HTTP/1.1 200 OK\r\nContent-Length: 5x\r\n\r\n")]
    [InlineData("HTTP/1.1 200 OK\r\nContent-Length: 5\r\nContent-Length: 6\r\n\r\n")]
    [InlineData("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nab\r\n")]
    [InlineData("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nffffffffffffffff\r\n")]
    public void A_malformed_reply_is_wrong(string reply) => Assert.Throws<ReplyException>(() => ScriptTests.Feed(Asking("GET"), reply, 1000, new Tally()));

    [Fact]
    public void No_bytes_cause_another_error_than_a_wrong_reply()
    {
        string[] fragments = ["HTTP/1.1 200", "HTTP/1.", "\r\n", "\n", "\r", " ", ":", ",", ";", "0", "5", "-", "Content-Length:", "Transfer-Encoding: chunked", "Connection"];
        var outcomes = new ConcurrentDictionary<string, bool>();
        Gen.Int[0, fragments.Length - 1].Select(index => fragments[index]).Array[0, 30].Sample(
            chosen =>
            {
                byte[] bytes = Encoding.ASCII.GetBytes("HTTP/1.1 200" + string.Concat(chosen));
                Exception? error = Xunit.Record.Exception(() => Asking("GET").ReadReplies(bytes, now: 0, new Tally()));
                outcomes[error?.GetType().Name ?? "no error"] = true;
                return error is null or ReplyException;
            },
            seed: "0000000000000",
            iter: 2000);

        Assert.Equal([nameof(ReplyException), "no error"], outcomes.Keys.Order(StringComparer.Ordinal));
    }

    [Theory]
    [InlineData("HTTP/1.1 200 OK\r\nConnection: x, Close\r\nContent-Length: 2\r\n\r\nhi", "--Method POST")]
    [InlineData("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 2\r\n\r\nhi", "--Method POST --Pipeline 4")]
    [InlineData("HTTP/1.0 200 OK\r\nContent-Length: 2\r\n\r\nhi", "--Rate 200")]
    [InlineData("HTTP/1.1 200 OK\r\n\r\nuntil the end", "--Method POST")]
    [InlineData(Ok, "")]
    public void A_server_that_closes_after_each_reply_is_connected_to_again(string reply, string flags)
    {
        int served = 0;
        using var server = new FakeServer(
            _ =>
            {
                Interlocked.Increment(ref served);
                return Encoding.ASCII.GetBytes(reply);
            },
            closesAfterReply: true);

        using var run = new ToolRun($"load --Url / --Port {server.Port} --Connections 2 --DurationSeconds 600 --WarmUpSeconds 0 {flags} --Json FOLDER/report.json");
        Wait.Until(() => Volatile.Read(ref served) > 10, "several connections");
        run.Interrupt();

        run.Expect(ExitCodes.Interrupted, "Errors      none");
        Assert.InRange(run.Report.GetProperty("requests").GetInt64(), 3, long.MaxValue);
    }

    [Theory, InlineData("HTTP/1.1"), InlineData("HTTP/1.0")]
    public void A_408_on_an_idle_connection_ends_it_however_it_is_cut_and_any_other_reply_is_wrong(string version)
    {
        HttpConversation conversation = Asking("GET");
        var tally = new Tally();
        ScriptTests.Feed(conversation, Ok + Ok, 1000, tally);
        byte[] timeout = Encoding.ASCII.GetBytes($"{version} 408 Request Timeout\r\n\r\n");

        Assert.Throws<ReplyException>(() => conversation.ReadReplies(Encoding.ASCII.GetBytes($"{version} 400"), now: 0, tally));
        for (int received = 1; !conversation.MustReconnect; received++)
            Assert.Equal(0, conversation.ReadReplies(timeout.AsSpan(0, received), now: 0, tally));
        Assert.Equal(0, tally.ErrorTotal);
    }

    [Fact]
    public void A_post_that_may_have_been_acted_on_is_not_sent_again()
    {
        HttpConversation conversation = Asking("POST");
        var tally = new Tally();
        var again = new ArrayBufferWriter<byte>();
        ScriptTests.Feed(conversation, Ok, 1000, tally);

        Assert.True(conversation.TryRecoverFromDisconnect("closed", tally));
        conversation.WriteRetries(again);

        Assert.Equal((1, 1, 0), (tally.Answered, tally.ErrorTotal, again.WrittenCount));
    }

    [Theory, InlineData("", ExitCodes.Failure), InlineData("--MaxErrorPercent 5", ExitCodes.Failure), InlineData("--MaxErrorPercent 75", ExitCodes.Success)]
    public void Errors_pass_up_to_the_percentage(string flags, int status)
    {
        int served = 0;
        using var server = new FakeServer(_ => Encoding.ASCII.GetBytes(Interlocked.Increment(ref served) % 2 == 1 ? Ok : Ok.Replace("200 OK", "503 hush")));

        using var run = new ToolRun($"load --Url / --Port {server.Port} {Brief} {flags}");

        run.Expect(status, "503 Service Unavailable");
        Assert.DoesNotContain("hush", run.Output);
    }

    [Fact]
    public void A_slow_first_reply_is_waited_for_and_timed()
    {
        int served = 0;
        using var server = new FakeServer(_ =>
        {
            Thread.Sleep(Interlocked.Increment(ref served) == 1 ? 600 : 0);
            return Encoding.ASCII.GetBytes(Ok);
        });

        using var run = new ToolRun($"load --Url / --Port {server.Port} --Connections 2 --DurationSeconds 0.1 --WarmUpSeconds 0 --Json FOLDER/report.json");

        run.Expect(ExitCodes.Success);
        Assert.InRange(run.Report.GetProperty("latencyMicroseconds").GetProperty("max").GetDouble(), 500_000, double.MaxValue);
    }

    [Theory, InlineData("latin1"), InlineData("utf-16")]
    public void A_JSON_body_in_an_encoding_with_no_mark_is_refused(string encoding)
    {
        using var folder = new TempFolder();
        File.WriteAllBytes(folder.File("body.json"), Encoding.GetEncoding(encoding).GetBytes(encoding == "latin1" ? "\"Müller\"" : "{}"));

        Assert.Contains("Save it as UTF-8", Assert.Throws<CliException>(() => HttpFlags.ToRequests(null, ["/"], [], folder.File("body.json"))).Message);
    }

    [Fact]
    public void Each_url_gets_the_method_headers_and_body_and_the_report_gets_no_secret()
    {
        var seen = new ConcurrentDictionary<string, bool>();
        using var server = new FakeServer(request =>
        {
            seen[Encoding.UTF8.GetString(request)] = true;
            return Encoding.ASCII.GetBytes(Ok);
        });
        using var folder = new TempFolder();
        File.WriteAllText(folder.File("body.json"), "\"hush\"", Encoding.Unicode);

        using var run = new ToolRun(
            $"load --Url /a?key=hush#hush --Url /b#hush --Method put --Header Key:hush --Header host:shop --Body {folder.File("body.json")} --Port {server.Port} "
            + "--Connections 2 --DurationSeconds 600 --WarmUpSeconds 0 --Json FOLDER/report.json");
        Wait.Until(() => seen.Count == 2, "both requests");
        run.Interrupt();

        run.Expect(ExitCodes.Interrupted, "PUT /a?..., /b");
        const string Rest = " HTTP/1.1\r\nUser-Agent: tcpkv\r\nKey: hush\r\nhost: shop\r\nContent-Type: application/json\r\nContent-Length: 6\r\n\r\n\"hush\"";
        Assert.Equal(["PUT /a?key=hush" + Rest, "PUT /b" + Rest], seen.Keys.Order());
        Assert.DoesNotMatch("hush|Imh1c2gi", run.Output + run.Report);
    }

    [Theory]
    [InlineData("/files/%7Eann/a%2Db/../c?sig=%41%2e", "/files/%7Eann/a%2Db/../c?sig=%41%2e")]
    [InlineData("HTTP://shop:81//a/./b\\c|{d}?e=100%&f=[1]#g", "//a/./b\\c|{d}?e=100%&f=[1]")]
    [InlineData("http://shop?a", "/?a")]
    [InlineData("/caf\u00e9 au lait\r\nX: y", "/caf%C3%A9%20au%20lait%0D%0AX:%20y")]
    public void A_path_and_query_are_sent_as_typed_but_for_what_a_request_line_cannot_hold(string url, string target)
    {
        var sent = new ArrayBufferWriter<byte>();

        HttpFlags.ToRequests(null, [url], [], null).All[0].Write(sent);

        Assert.StartsWith($"GET {target} HTTP/1.1\r\nHost: ", Encoding.UTF8.GetString(sent.WrittenSpan));
    }

    [Theory, InlineData("/healthz", ExitCodes.Success, "Errors      none"), InlineData("/missing", ExitCodes.Failure, "404 Not Found")]
    public void A_url_is_loaded_with_no_script(string path, int status, string expected)
    {
        using var server = TestServer.Start(Contenders.EventLoop, "--AdminPort", "0");

        using var run = new ToolRun($"load --Url http://{server.EndPoint("Admin")}{path} {Brief}");

        run.Expect(status, expected);
    }

    [Fact]
    public void Random_arrivals_have_the_rate_and_the_spread_of_independent_clients()
    {
        var arrivals = new Arrivals(rate: 1000, offset: 0, new Random(1));
        arrivals.Start(0);

        double[] gaps = [.. Enumerable.Range(0, 10_000).Select(_ => (double)(-arrivals.Take() + arrivals.NextDueAt) / Clock.Millisecond)];

        Assert.InRange(gaps.Average(), 0.95, 1.05);
        Assert.InRange(gaps.Count(gap => gap > 1) / 10_000.0, 0.35, 0.39);
    }

    private static HttpConversation Asking(string method)
    {
        var conversation = new HttpConversation(HttpFlags.ToRequests(method, ["/"], [], null), new Random(1));
        conversation.WriteRequests(new ArrayBufferWriter<byte>(), 2, dueAt: 0);
        return conversation;
    }
}
