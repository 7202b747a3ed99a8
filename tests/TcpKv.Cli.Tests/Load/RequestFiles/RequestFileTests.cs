using System.Buffers;
using System.IO.Compression;
using System.Text;
using TcpKv.Cli.Load;
using TcpKv.Cli.Load.Remote;
using TcpKv.Cli.Load.RequestFiles;

namespace TcpKv.Cli.Tests.Load.RequestFiles;

public sealed class RequestFileTests : IDisposable
{
    private const string LogStart = "::1 - - [10/Oct/2025:13:55:36 +0000]";

    private readonly TempFolder _folder = new();

    [Theory]
    [InlineData("@Shop.Api_HostAddress = http://localhost:5266\n\nGET {{Shop.Api_HostAddress}}/a/\nAccept: text/html\n\n###\n", "GET /a/\nAccept: text/html\n\n")]
    [InlineData("get example.com:81/a b # why", "GET /a%20b\n\n")]
    [InlineData("GET /a\n  ?b=1\n# &c=2\n  &d=3&\n  e=4 HTTP/1.1\nHost: example.com", "GET /a?b=1&d=3&e=4\n\n")]
    [InlineData("GET http://localhost/\nHost: tenant", "GET /\nHost: tenant\n\n")]
    [InlineData("@a = 1\n@b = {{a}} 2\n@a = 3\nGET /{{%b}}/{{ c }}\n\n@a = 5\n###\n@c=4\n@unused = {{$guid}}", "GET /3%202/4\n\n")]
    [InlineData("GET /\nAuthorization: Basic ann secret", "GET /\nAuthorization: Basic YW5uOnNlY3JldA==\n\n")]
    [InlineData("GET /\nAuthorization: Basic ann:secret", "GET /\nAuthorization: Basic YW5uOnNlY3JldA==\n\n")]
    [InlineData("GET /\nAuthorization: Basic YW5uOnNlY3JldA==", "GET /\nAuthorization: Basic YW5uOnNlY3JldA==\n\n")]
    [InlineData("# @name a\nPOST /\nContent-Length: 9\n\n\n<a>\n</a>\n\n<> 2025.200.json\n>> out.json", "POST /\nContent-Length: 8\n\n<a>\n</a>")]
    [InlineData("POST /\ncontent-type: application/x-www-form-urlencoded\n\na = 1 &\n  b=2\n&c=3", "POST /\ncontent-type: application/x-www-form-urlencoded\nContent-Length: 11\n\na=1&b=2&c=3")]
    [InlineData("POST /\nContent-Type: multipart/mixed\n\n--b\n\n< .\\part.txt\n--b--", "POST /\nContent-Type: multipart/mixed\nContent-Length: 21\n\n--b\r\n\r\n{{a}}\r\n--b--\r\n")]
    [InlineData("@a = 1\nPOST /\n\n<@ part.txt", "POST /\nContent-Length: 1\n\n1")]
    public void An_http_file_is_read_as_the_editors_read_it_whatever_its_line_ends(string text, string expected)
    {
        File.WriteAllText(_folder.File("part.txt"), "{{a}}");

        Assert.All(["\n", "\r\n", "\r"], end => Assert.Equal(expected, Show(Assert.Single(Read("a.http", text.Replace("\n", end)).Requests.All))));
    }

    [Theory]
    [InlineData("GET /\n\n> {% client.log('hush') %}", "line 3, there is a script")]
    [InlineData("< before.js\nGET /", "line 1, there is a script")]
    [InlineData("\r\n\r\nGET {{host}}/?hush", "line 3, {{host}} has no value")]
    [InlineData("@a = {{$randomInt 1 hush}}\nGET /{{a}}", "line 1, {{$randomInt}} is made anew")]
    [InlineData("GET /\nA: {{login.response.body.$.hush}}", "line 2, {{login.response}} comes from another request")]
    [InlineData("POST /\n\n{\"id\": {{users[0].hush}}}", "line 3, {{users}} is used as a list")]
    [InlineData("@a = {{a}}{{a}}\nGET /{{a}}", "in terms of itself")]
    [InlineData("GET /a\nGET http://b/?hush", "line 2, a header is expected")]
    [InlineData("GET /a\n\nGET /b?hush", "line 3, another request")]
    [InlineData("POST /a\n{\"hush\": 1}", "line 2, a header is expected")]
    [InlineData("curl http://a/?hush", "line 1, a request should start")]
    [InlineData("GRPC localhost/a.B/C", "line 1, there is a GRPC request")]
    [InlineData("GET /?hush HTTP/2", "line 1, the request asks for HTTP/2")]
    [InlineData("GET http://ann:hush@a/", "line 1, a user and password")]
    [InlineData("GET /\nAuthorization: Digest ann hush", "line 2, the editor works out Digest")]
    [InlineData("POST /\n\n< none.json", "line 3, the body's file")]
    [InlineData("# nothing", "no request")]
    public void What_an_http_file_asks_for_and_cannot_have_is_refused_with_its_line(string text, string expected)
    {
        string message = Assert.Throws<CliException>(() => Read("a.http", text)).Message;

        Assert.Contains(expected, message);
        Assert.DoesNotContain("hush", message);
    }

    [Fact]
    public void Variables_that_double_at_each_step_are_refused()
    {
        string definitions = string.Concat(Enumerable.Range(1, 30).Select(step => $"@v{step} = {{{{v{step - 1}}}}}{{{{v{step - 1}}}}}\n"));

        Assert.Contains("more than 16 MiB", Assert.Throws<CliException>(() => Read("a.http", "@v0 = x\n" + definitions + "GET /{{v30}}")).Message);
    }

    [Theory]
    [InlineData(""" "postData": { "mimeType": "application/x-www-form-urlencoded", "params": [ { "name": "a b", "value": "&" } ] } """, "a%20b=%26")]
    [InlineData(""" "postData": { "text": "aGk=", "encoding": "base64" } """, "hi")]
    [InlineData(""" "bodySize": 2, "postData": { "mimeType": "multipart/form-data", "text": "hi" } """, "hi")]
    [InlineData(""" "bodySize": 900, "postData": { "mimeType": "multipart/form-data", "text": "no file" } """, null)]
    [InlineData(""" "bodySize": 900 """, null)]
    [InlineData(""" "postData": { "text": "\ufffd" } """, null)]
    public void A_body_in_a_HAR_file_is_sent_only_if_the_browser_saved_it_whole(string fields, string? body)
    {
        RequestFile file = Read("a.har", $$"""
            { "log": { "entries": [
              { "response": { "status": 200 }, "request": { "method": "POST", "url": "http://a/", {{fields}} } },
              { "response": { "status": 304 }, "request": { "method": "GET", "url": "http://a/" } } ] } }
            """);

        Assert.Equal(body, file.Requests.All[0].Body is { } sent ? Encoding.UTF8.GetString(sent) : null);
        Assert.Equal(body is null, file.Summary.Any(sentence => sentence.StartsWith("Left out 1 whose body", StringComparison.Ordinal)));
    }

    [Theory]
    [InlineData("""{"log":{"entries":[{"_fromCache":"disk","response":{"status":200},"request":{"method":"GET","url":"http://a/"}}]}}""", "from its cache")]
    [InlineData("""{"log":{"entries":[{"response":{"status":200,"content":{"mimeType":"text/event-stream"}},"request":{"method":"GET","url":"http://a/"}}]}}""", "stream of events")]
    [InlineData("""{"log":{"entries":[{"response":{"status":200},"request":{"method":"GET","url":"data:hush"}}]}}""", "can't be read as an HTTP request (first at entry 1)")]
    [InlineData("""{"log":{"entries":[{"response":{"status":200},"request":{"method":"GET","url":"http://a/","headers":[{"name":"A","value":"b\r\nC: hush"}]}}]}}""", "can't be read")]
    [InlineData("{\"log\":\n nhush", "line 2")]
    [InlineData("""{"item":[]}""", "log.entries")]
    [InlineData("#Fields: date time\n2025-10-10 13:55:36 GET /?hush", "neither a HAR file nor an access log")]
    [InlineData("G\0E\0T\0", "NUL bytes")]
    [InlineData(LogStart + " \"GET /?hush HTTP/1.1\" 500 0", "no request that can be sent. Left out 1 whose status")]
    public void A_file_with_nothing_to_send_is_refused_with_the_cause(string text, string expected)
    {
        string message = Assert.Throws<CliException>(() => Read("traffic", text)).Message;

        Assert.Contains(expected, message);
        Assert.DoesNotContain("hush", message);
    }

    [Theory]
    [InlineData(LogStart + """ "GET /caf\xC3\xA9?a=\x22\x0d\x0a HTTP/1.1" 200 5 "-" "-" "192.0.2.1" 0.003""", "GET /caf%C3%A9?a=\"%0d%0a\n\n")]
    [InlineData("Oct 10 web nginx[12]: " + LogStart + " \"GET /a HTTP/1.1\" 200 5", "GET /a\n\n")]
    [InlineData($"b:80 {LogStart} \"GET /b\" 200 5\na:80 {LogStart} \"GET /a\" 200 5\na:443 {LogStart} \"GET /a\" 200 5", "GET /a\n\n")]
    public void A_log_is_read_with_its_escapes_and_the_fields_that_teams_add(string text, string expected) =>
        Assert.Equal(expected, Show(Assert.Single(Read("a.log", text).Requests.All)));

    [Fact]
    public void A_rotated_log_is_decompressed()
    {
        using (var log = new StreamWriter(new GZipStream(File.Create(_folder.File("a.log.gz")), CompressionLevel.Fastest)))
        {
            // This is more than one block of text, so some lines are cut between two.
            for (int line = 0; line < 2000; line++)
                log.Write($"{LogStart} \"GET /{line} HTTP/1.1\" 200 5\r\n");
        }

        var file = RequestFile.Read(_folder.File("a.log.gz"), new RequestCounter("localhost", []), CancellationToken.None);

        Assert.EndsWith("took 2,000 requests: 2,000 distinct.", Assert.Single(file.Summary));
    }

    [Fact]
    public void Too_many_distinct_requests_are_sampled_in_proportion()
    {
        const int Lines = RequestCounter.MaxDistinct * 2;
        var counter = new RequestCounter("localhost", []);

        // The popular request comes first, and the late ones only after the sampling has begun.
        for (int line = 0; line < Lines; line++)
            counter.Add(host: null, "GET", line < Lines * 0.2 ? "/popular" : line < Lines * 0.8 ? $"/early/{line}" : $"/late/{line}", [], body: null);
        RequestFile file = counter.ToFile("a.log", "an access log");

        IReadOnlyList<HttpRequest> all = file.Requests.All;
        Assert.Contains("took 100,000 requests: too many distinct ones to hold, so the load is a random 1 in 2", Assert.Single(file.Summary));
        Assert.InRange(all.Count, RequestCounter.MaxDistinct / 2, RequestCounter.MaxDistinct);
        Assert.All(["/popular", "/late"], start => Assert.Equal(
            0.2, all.Where(request => request.Target.StartsWith(start, StringComparison.Ordinal)).Sum(request => (double)request.Weight) / all.Sum(request => request.Weight), 0.01));
    }

    [Theory, InlineData("utf-8"), InlineData("utf-16"), InlineData("utf-16BE")]
    public void A_byte_order_mark_changes_nothing(string encoding) =>
        Assert.Equal("GET /%C3%A9\n\n", Show(Read("a.http", "GET /é", Encoding.GetEncoding(encoding)).Requests.All[0]));

    [Fact]
    public void Text_in_an_old_code_page_is_refused_where_it_would_be_sent() =>
        Assert.Contains("line 4, the text isn't UTF-8", Assert.Throws<CliException>(() => Read("a.http", "# é\nPOST /\n\né", Encoding.Latin1)).Message);

    [Fact]
    public void A_host_other_than_the_commonest_can_be_chosen()
    {
        const string Text = "GET http://cdn/a\n###\nGET http://cdn/b\n###\nGET https://shop:5001/c";

        RequestFile file = Read("a.http", Text, host: "Shop:5001");

        Assert.Equal("GET /c\n\n", Show(Assert.Single(file.Requests.All)));
        Assert.StartsWith("Left out 2 for hosts other than Shop:5001: cdn.", file.Summary[1]);
        Assert.Contains("Its hosts are: cdn, shop:5001", Assert.Throws<CliException>(() => Read("a.http", Text, host: "shop")).Message);
    }

    [Fact]
    public void A_load_worker_gets_the_same_requests_and_weights()
    {
        HttpRequests requests = Read("a.http", "GET /a\n###\nGET /a\n###\nPUT /b\nA: b\n\nc").Requests;

        HttpRequests received = LinkProtocol.Read<Workload>(LinkProtocol.Write(new Workload { Http = requests })).Http!;

        Assert.Equal([("GET /a\n\n", 2), ("PUT /b\nA: b\nContent-Length: 1\n\nc", 1L)], received.All.Select(request => (Show(request), request.Weight)));
    }

    public void Dispose() => _folder.Dispose();

    /// <summary>The bytes that are sent, without what every request has.</summary>
    private static string Show(HttpRequest request)
    {
        var sent = new ArrayBufferWriter<byte>();
        request.Write(sent);
        string[] parts = Encoding.UTF8.GetString(sent.WrittenSpan).Split("\r\n\r\n", 2);
        return string.Join('\n', parts[0].Replace(" HTTP/1.1", "").Split("\r\n").Except(["Host: localhost", "User-Agent: tcpkv"])) + "\n\n" + parts[1];
    }

    private RequestFile Read(string name, string text, Encoding? encoding = null, string? host = null)
    {
        File.WriteAllText(_folder.File(name), text, encoding ?? new UTF8Encoding(false));
        return RequestFile.Read(_folder.File(name), new RequestCounter("localhost", [], host), CancellationToken.None);
    }
}
