using System.Diagnostics;
using System.Net;
using System.Net.WebSockets;
using System.Text.RegularExpressions;
using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Hosting;
using Microsoft.AspNetCore.Http;
using Microsoft.AspNetCore.Server.Kestrel.Core;

namespace TcpKv.AspNetCore.Tests.Applications;

public sealed class HttpTests
{
    [Theory, EveryTransport]
    public void Large_bodies_pass_over_https_in_both_versions(string transport)
    {
        using TestApp app = new TestApp(transport).Listen(port => port.UseHttps(Samples.Certificate)).Start(MapEcho);
        using var http = new HttpClient(new SocketsHttpHandler { SslOptions = Samples.TrustingOurCertificate, UseProxy = false });
        byte[] body = Samples.Bytes(3 << 20);
        foreach (Version version in (Version[])[HttpVersion.Version11, HttpVersion.Version20])
        {
            using var request = new HttpRequestMessage(HttpMethod.Post, app.Url(scheme: "https")) { Version = version, Content = new ByteArrayContent(body) };
            using HttpResponseMessage response = http.SendAsync(request).Done();

            Assert.Equal(version, response.Version);
            Assert.True(body.AsSpan().SequenceEqual(response.Content.ReadAsByteArrayAsync().Done()));
        }
        Assert.Empty(app.Log.Errors);
    }

    [Theory, EveryPairing]
    public void Pipelined_requests_are_answered_in_order_and_the_last_closes(string transport)
    {
        using TestApp app = new TestApp(transport).Listen().Start(web => web.MapGet("/{number}", (int number) => $"<{number}>"));
        Peer client = app.Connect();
        client.Send(string.Concat(Enumerable.Range(0, 300).Select(number =>
            $"GET /{number} HTTP/1.1\r\nHost: a\r\nConnection: {(number == 299 ? "close" : "keep-alive")}\r\n\r\n")));

        MatchCollection answers = Regex.Matches(System.Text.Encoding.ASCII.GetString(client.ReceiveToEnd()), @"<\d+>");
        Assert.Equal(Enumerable.Range(0, 300).Select(number => $"<{number}>"), answers.Select(answer => answer.Value));
    }

    [Theory, EveryTransport]
    public void RequestAborted_fires_when_the_client_leaves(string transport)
    {
        var started = new TaskCompletionSource<CancellationToken>(TaskCreationOptions.RunContinuationsAsynchronously);
        using TestApp app = new TestApp(transport).Listen().Start(web => web.Run(context =>
        {
            started.SetResult(context.RequestAborted);
            return Task.Delay(Timeout.Infinite, context.RequestAborted);
        }));
        Peer client = app.Connect();
        client.Send("GET / HTTP/1.1\r\nHost: a\r\n\r\n");
        CancellationToken aborted = started.Task.Done();

        Assert.False(aborted.IsCancellationRequested);
        client.Dispose();
        aborted.Done();
    }

    [Theory, EveryTransport]
    public void Stop_does_not_wait_for_an_idle_keep_alive_client(string transport)
    {
        using TestApp app = new TestApp(transport).Listen().Start(MapEcho);
        Peer client = app.Connect();
        client.Send("GET / HTTP/1.1\r\nHost: a\r\n\r\n");
        Assert.Equal("HTTP/1.1 200 OK", client.ReceiveLine());

        app.StopAsync().Done();
        Assert.True(client.WaitUntilClosed());
    }

    [Theory, EveryDispatch(Reference = false)]
    public void WebSocket_echoes_and_closes(string transport)
    {
        using TestApp app = new TestApp(transport).Listen().Start(web => web.UseWebSockets().Run(async context =>
        {
            using WebSocket socket = await context.WebSockets.AcceptWebSocketAsync();
            await using var stream = WebSocketStream.Create(socket, WebSocketMessageType.Binary);
            await stream.CopyToAsync(stream);
            await socket.CloseOutputAsync(WebSocketCloseStatus.NormalClosure, "bye", CancellationToken.None);
        }));
        using var client = new ClientWebSocket { Options = { Proxy = null } };
        client.ConnectAsync(app.Url(scheme: "ws"), CancellationToken.None).Done();
        using var stream = WebSocketStream.Create(client, WebSocketMessageType.Binary);

        byte[] sent = Samples.Bytes(1 << 20), received = new byte[sent.Length];
        Task.WhenAll(stream.WriteAsync(sent).AsTask(), stream.ReadExactlyAsync(received).AsTask()).Done();
        client.CloseAsync(WebSocketCloseStatus.NormalClosure, null, CancellationToken.None).Done();

        Assert.True(sent.AsSpan().SequenceEqual(received));
        Assert.Equal("bye", client.CloseStatusDescription);
    }

    [SkippableTheory, EveryDispatch(Reference = false)]
    public void Curl_uploads_and_downloads(string transport)
    {
        string curl = Programs.Require("curl", "curl");
        using TestApp app = new TestApp(transport).Listen().Start(MapEcho);
        using var folder = new TempFolder();
        (string sent, string received) = (Path.Combine(folder.Path, "sent"), Path.Combine(folder.Path, "received"));
        File.WriteAllBytes(sent, Samples.Bytes(2 << 20));

        string status = Run(curl, "-q", "-sS", "--noproxy", "*", "--data-binary", $"@{sent}", "-o", received, "-w", "%{http_code}", $"{app.Url()}");

        Assert.Equal("200", status);
        Assert.True(File.ReadAllBytes(sent).AsSpan().SequenceEqual(File.ReadAllBytes(received)));
    }

    [SkippableTheory, EveryDispatch(Reference = false)]
    public void H2load_gets_every_answer(string transport)
    {
        string h2load = Programs.Require("h2load", "nghttp2-client");
        using TestApp app = new TestApp(transport).Listen(port => port.Protocols = HttpProtocols.Http2)
            .Start(web => web.MapGet("/", () => new string('x', 2000)));

        string report = Run(h2load, "--requests=2000", "--clients=8", "--max-concurrent-streams=16", $"{app.Url()}");

        Assert.Contains("2000 succeeded, 0 failed, 0 errored", report, StringComparison.Ordinal);
        Assert.Contains("(4000000) data", report, StringComparison.Ordinal);
    }

    // The whole body is read first, since an HTTP/1.1 client doesn't read while it sends.
    private static void MapEcho(WebApplication web) => web.Run(async context =>
    {
        using var body = new MemoryStream();
        await context.Request.Body.CopyToAsync(body);
        await context.Response.Body.WriteAsync(body.ToArray());
    });

    private static string Run(string program, params string[] arguments)
    {
        using Process process = Process.Start(new ProcessStartInfo(program, arguments) { RedirectStandardOutput = true })!;
        try
        {
            return process.StandardOutput.ReadToEndAsync().Done();
        }
        finally
        {
            process.Kill();
        }
    }
}
