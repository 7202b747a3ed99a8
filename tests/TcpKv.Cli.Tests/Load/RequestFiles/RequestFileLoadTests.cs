using System.Net;
using System.Net.Sockets;
using TcpKv.Cli.Load;
using static TcpKv.Cli.Tests.Compare.Samples;

namespace TcpKv.Cli.Tests.Load.RequestFiles;

/// <summary>What a real server sees of each format. Every secret in the files is the word "hush".</summary>
public sealed class RequestFileLoadTests : IDisposable
{
    private const string Token = "Authorization: hush-new";

    private readonly TempFolder _folder = new();
    private readonly ObservingServer _server = new();

    /// <summary>The host that the files name, where nothing may arrive.</summary>
    private readonly TcpListener _named = new(IPAddress.Loopback, 0);

    public RequestFileLoadTests() => _named.Start();

    [Fact]
    public void An_http_file_is_sent_with_its_variables_headers_and_bodies()
    {
        File.WriteAllText(_folder.File("order.json"), "{\"note\":\"hush\"}");
        Load(
            "shop.http",
            $$$"""
            @Shop_HostAddress = http://{{{_named.LocalEndpoint}}}
            @id = 7

            # The commonest request is here twice.
            GET {{Shop_HostAddress}}/products/{{id}}?sig=%41hush
            Authorization: Bearer {{login.response.body.$.token}}

            ###
            {{Shop_HostAddress}}/products/7?sig=%41hush

            ### Place an order
            POST {{Shop_HostAddress}}/orders HTTP/1.1
            Content-Type: application/json

            < ./order.json

            ###
            PUT {{Shop_HostAddress}}/orders/1
            X-Key: hush

            {
              "id": {{id}}
            }

            ###
            GET http://localhost:{{{((IPEndPoint)_named.LocalEndpoint).Port}}}/elsewhere
            """,
            new()
            {
                [$"GET /products/7?sig=%41hush | {Token} | Host: localhost | User-Agent: tcpkv | "] = 0.5,
                [$"POST /orders | {Token} | Content-Length: 15 | Content-Type: application/json | Host: localhost | User-Agent: tcpkv | {{\"note\":\"hush\"}}"] = 0.25,
                [$"PUT /orders/1 | {Token} | Content-Length: 13 | Host: localhost | User-Agent: tcpkv | X-Key: hush | {{\n  \"id\": 7\n}}"] = 0.25,
            },
            "as a .http file, and took 4 requests: 3 distinct",
            $"Left out 1 for hosts other than {_named.LocalEndpoint}");
    }

    [Fact]
    public void A_HAR_file_is_sent_without_its_other_hosts_and_failures()
    {
        string get = $$"""
            { "response": { "status": 200 }, "request": { "method": "GET", "url": "https://{{_named.LocalEndpoint}}/a?q=hush", "headers": [
              { "name": ":authority", "value": "{{_named.LocalEndpoint}}" }, { "name": "cookie", "value": "a=hush" }, { "name": "cookie", "value": "b=2" },
              { "name": "authorization", "value": "hush-old" }, { "name": "user-agent", "value": "Browser" } ] } }
            """;
        Load(
            "shop.har",
            $$"""
            { "log": { "version": "1.2", "entries": [
              { "response": { "status": 200 }, "request": { "method": "GET", "url": "https://localhost:1/font.woff" } },
              {{get}}, {{get}}, {{get}},
              { "response": { "status": 404 }, "request": { "method": "GET", "url": "https://{{_named.LocalEndpoint}}/gone" } },
              { "response": { "status": 201 }, "request": { "method": "POST", "url": "https://{{_named.LocalEndpoint}}/orders",
                "headers": [ { "name": "Host", "value": "{{_named.LocalEndpoint}}" }, { "name": "Connection", "value": "keep-alive" }, { "name": "Content-Length", "value": "99" } ],
                "postData": { "mimeType": "application/json", "text": "\"hush \u00e9\"" } } }
            ] } }
            """,
            new()
            {
                [$"GET /a?q=hush | {Token} | Cookie: a=hush; b=2 | Host: localhost | User-Agent: Browser | "] = 0.75,
                [$"POST /orders | {Token} | Content-Length: 9 | Content-Type: application/json | Host: localhost | User-Agent: tcpkv | \"hush é\""] = 0.25,
            },
            "as a HAR file, and took 4 requests: 2 distinct",
            "Left out 1 whose status wasn't 2xx or 304 (first at entry 5)",
            "Left out 1 for hosts other than");
    }

    [Fact]
    public void An_access_log_is_sent_without_its_writes_and_failures()
    {
        const string Start = "192.0.2.7 - ann [10/Oct/2025:13:55:36 -0700]";
        Load(
            "access.log",
            $"""
            {Start} "GET /a?key=hush HTTP/1.1" 200 2326 "-" "Browser \"hush\""
            {Start} "GET /a?key=hush HTTP/2.0" 304 0 "-" "Browser \"hush\""
            {Start} "POST /orders HTTP/1.1" 201 12 "-" "-"
            {Start} "GET /a?key=hush HTTP/1.1" 200 2326 "-" "Browser \"hush\""
            {Start} "HEAD /b/../%7Ec HTTP/1.0" 200 -
            {Start} "GET /d HTTP/1.1" 200 5 "http://shop.example/?hush" "-"
            {Start} "GET /wp-admin HTTP/1.1" 404 0 "-" "-"
            {Start} "GET http://{_named.LocalEndpoint}/proxy HTTP/1.1" 200 0 "-" "-"
            {Start} "GET /cut-sh
            """,
            new()
            {
                [$"GET /a?key=hush | {Token} | Host: localhost | User-Agent: Browser \"hush\" | "] = 0.6,
                [$"HEAD /b/../%7Ec | {Token} | Host: localhost | User-Agent: tcpkv | "] = 0.2,
                [$"GET /d | {Token} | Host: localhost | Referer: http://shop.example/?hush | User-Agent: tcpkv | "] = 0.2,
            },
            "as an access log, and took 5 requests: 3 distinct",
            "Left out 1 with a method other than GET or HEAD",
            "Left out 1 whose status wasn't 2xx or 304 (first at line 7)",
            "Left out 1 that can't be read as a request (first at line 9)");
    }

    [SkippableFact]
    public async Task A_comparison_sends_the_mix_through_a_load_worker_and_reports_no_secret()
    {
        Skip.If(OperatingSystem.IsWindows(), "The link is env.");
        using var output = new TempFolder();
        File.WriteAllText(_folder.File("a.http"), "GET /a?hush\n###\nGET /a?hush\n###\nPOST /b\nKey: hush\n\nhush");

        (int status, string printed) = await ToolAsync(
            "compare", "--Requests", _folder.File("a.http"), "--Header", Token, "--Models", "None", "--Target", $"mine=127.0.0.1:{_server.Port}", "--Regime", "Peak",
            "--LoadVia", "env", "--LoadTool", $"'{Examples.ToolPath}'", "--NoWarmUp", "--Rounds", "2", "--DurationSeconds", "0.1", "--Connections", "64", "--Output", output.Path);

        Assert.True(status == ExitCodes.Success, printed);
        Assert.Equal(
            [$"GET /a?hush | {Token} | Host: localhost | User-Agent: tcpkv | ", $"POST /b | {Token} | Content-Length: 4 | Host: localhost | Key: hush | User-Agent: tcpkv | hush"],
            _server.Seen.Keys.Order());
        Assert.Contains("took 3 requests: 2 distinct", printed);
        Assert.DoesNotMatch("hush|aHVzaA", printed + string.Concat(Directory.GetFiles(output.Path).Select(File.ReadAllText)));
    }

    [Theory]
    [InlineData("shop.test:8080", "shop.test"), InlineData("127.0.0.1", "localhost"), InlineData("::1", "localhost"), InlineData("unix:1", "localhost")]
    public void The_Host_header_is_the_name_of_the_server_under_test(string host, string expected)
    {
        File.WriteAllText(_folder.File("a.http"), "GET http://elsewhere.test/");
        var settings = new LoadSettings { Host = host, Requests = _folder.File("a.http") };

        settings.ReadRequestFile(_ => { }, CancellationToken.None);

        Assert.Equal(expected, HttpHeader.Find(settings.ApplyTo(new Workload()).Http!.All[0].Headers, "Host"));
    }

    [Theory]
    [InlineData("--Requests a.http --Url /", "Give one of")]
    [InlineData("--Requests a.http --Method POST", "has its own")]
    [InlineData("--Requests FOLDER/none.http", "Can't use the --Requests file")]
    [InlineData("--Url / --RequestsHost a", "--RequestsHost needs --Requests")]
    [InlineData("--Requests FOLDER", "it is a folder")]
    public void Flags_that_cannot_be_honoured_are_refused(string flags, string expected)
    {
        using var run = new ToolRun($"load --Port {_server.Port} {flags}");

        run.Expect(ExitCodes.Usage, expected);
    }

    public void Dispose()
    {
        _named.Dispose();
        _server.Dispose();
        _folder.Dispose();
    }

    private void Load(string name, string text, Dictionary<string, double> shares, params string[] said)
    {
        File.WriteAllText(_folder.File(name), text);
        using var run = new ToolRun(
            $"load --Requests {_folder.File(name)} --Header {Token.Replace(" ", "")} --Port {_server.Port} --Connections 2 --Pipeline 8 "
            + "--DurationSeconds 600 --WarmUpSeconds 0 --Json FOLDER/report.json");

        // With this many, the margin below is over six standard deviations.
        Wait.Until(() => _server.Total >= 4000, "enough requests");
        run.Interrupt();

        run.Expect(ExitCodes.Interrupted, [.. said, "Errors      none"]);
        Dictionary<string, int> seen = _server.Seen;
        Assert.Equal(shares.Keys.Order(), seen.Keys.Order());
        Assert.All(shares, share => Assert.Equal(share.Value, (double)seen[share.Key] / seen.Values.Sum(), tolerance: 0.05));
        Assert.False(_named.Pending());
        Assert.DoesNotContain("hush", run.Output + run.Report);
    }
}
