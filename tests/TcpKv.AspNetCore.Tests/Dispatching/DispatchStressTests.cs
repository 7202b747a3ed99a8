using System.Globalization;
using System.Net;
using System.Net.Sockets;
using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Hosting;
using Microsoft.AspNetCore.Http;
using TcpKv.AspNetCore.Dispatching;

namespace TcpKv.AspNetCore.Tests.Dispatching;

/// <summary>A service under every kind of request at once. Each request's body comes back, most of them by way of a backend.</summary>
public sealed class DispatchStressTests
{
    private const int Clients = 12;

    private enum Step
    {
        Call,
        CallAndWait,
        BlockAfterCall,
        BlockOnBody,
        BlockAfterFlush,
        CancelACall,
        LetACallTimeOut,
        DisposeUnderAReceive,
        SurviveAReset,
        Abort,
    }

    // Four requests in ten end a connection, and over TLS the next handshake costs more than all the rest.
    [LoopTheory]
    [InlineData(1, 1, false, 100)]
    [InlineData(2, 2, true, 30)]
    public void Outbound_calls_blocking_cancellation_resets_and_a_stop_leave_every_byte_right(int seed, int loops, bool overTls, int requestsOfEach)
    {
        using TestApp backend = Start(loops, overTls, ServeBackendAsync);
        using var http = new HttpClient(new SocketsHttpHandler { SslOptions = Samples.TrustingOurCertificate, UseProxy = false })
        {
            BaseAddress = backend.Url(scheme: overTls ? "https" : "http"),
        };
        using TestApp app = Start(loops, overTls, context => ServeAsync(context, http, backend.EndPoint));
        using var metrics = new AppMetrics(app);
        long completionsBefore = OutboundPolling.Shared.CompletedCalls;
        int served = 0;
        using var stopping = new CancellationTokenSource();
        Task clients = Task.WhenAll(Enumerable.Range(0, Clients).Select(client => Task.Factory.StartNew(
            () => RunClient(app, overTls, new Random((seed * 1000) + client), () => Interlocked.Increment(ref served), stopping.Token),
            TaskCreationOptions.LongRunning)));

        // Each wait is for a part of the work, so that a slow machine doesn't run out of time.
        for (int part = 1; part <= Clients; part++) Wait.Until(() => served >= part * requestsOfEach || clients.IsCompleted, "the requests");
        stopping.Cancel();
        app.StopAsync().Done();

        clients.Done();
        Assert.Empty(app.Log.Errors);
        Assert.True(app.Log.Has("Outbound polling is on"));
        Assert.NotEqual(completionsBefore, OutboundPolling.Shared.CompletedCalls);
        Assert.All((string[])["loop", "pool"], thread => Assert.NotEqual(0, metrics[$"tcpkv.dispatch.requests {thread}"]));
    }

    private static TestApp Start(int loops, bool overTls, RequestDelegate serve)
    {
        var app = new TestApp($"MultiLoop Auto {loops}");
        app.Builder.WebHost.ConfigureKestrel(kestrel => kestrel.AllowSynchronousIO = true);
        return app.Listen(port => _ = overTls ? port.UseHttps(Samples.Certificate) : port).Start(web => web.Run(serve));
    }

    private static void RunClient(TestApp app, bool overTls, Random random, Action onServed, CancellationToken stopping)
    {
        try
        {
            for (Peer client = Connect(); ; onServed())
            {
                var step = (Step)random.Next(Enum.GetValues<Step>().Length);
                byte[] body = Samples.Bytes(1 + random.Next(1 << random.Next(18)), random.Next());
                client.Ask($"/{(int)step}", body.Length);
                if (step == Step.Abort)
                {
                    if (random.Next(2) == 0) client.Socket.Poll(Wait.Limit, SelectMode.SelectRead);
                    client.Reset();
                    client = Connect();
                    continue;
                }
                client.Send(body);
                if (!client.ReceiveBody().AsSpan().SequenceEqual(body)) throw new InvalidDataException($"The reply to a {step} differs from its request.");
            }
        }
        catch (Exception error) when (stopping.IsCancellationRequested && error is not (InvalidDataException or SocketException { SocketErrorCode: SocketError.TimedOut }))
        {
            // The server has closed the connection between two requests.
        }

        Peer Connect() => overTls ? app.Connect().StartTls(Samples.TrustingOurCertificate) : app.Connect();
    }

    private static async Task ServeAsync(HttpContext context, HttpClient http, IPEndPoint backend)
    {
        var step = (Step)int.Parse(context.Request.Path.Value.AsSpan(1), CultureInfo.InvariantCulture);
        byte[] body = new byte[context.Request.ContentLength!.Value];
        context.Response.ContentLength = body.Length;
        if (step == Step.Abort)
        {
            context.Abort();
            return;
        }

        if (step == Step.BlockAfterFlush) await context.Response.Body.FlushAsync();
        if (step == Step.BlockOnBody) context.Request.Body.ReadExactly(body);
        else await context.Request.Body.ReadExactlyAsync(body);

        await MisbehaveAsync(step, http, backend, delayMs: body.Length % 4);
        byte[] echo = await EchoAsync(http, body);
        if (step == Step.CallAndWait) echo = EchoAsync(http, echo).GetAwaiter().GetResult();
        if (step == Step.BlockAfterCall) Thread.Sleep(1 + (body.Length % 8));
        await context.Response.Body.WriteAsync(echo);
    }

    private static async Task MisbehaveAsync(Step step, HttpClient http, IPEndPoint backend, int delayMs)
    {
        using var cancel = new CancellationTokenSource();
        switch (step)
        {
            case Step.BlockAfterFlush:
                Thread.Sleep(1 + delayMs);
                break;
            case Step.CancelACall or Step.LetACallTimeOut:
                Task call = http.GetAsync("/never", cancel.Token);
                cancel.CancelAfter(step == Step.CancelACall ? 0 : 2 + delayMs);
                await Assert.ThrowsAnyAsync<OperationCanceledException>(() => call);
                break;
            case Step.SurviveAReset:
                await Assert.ThrowsAsync<HttpRequestException>(() => http.PostAsync("/reset", new ByteArrayContent([1])));
                break;
            case Step.DisposeUnderAReceive:
                Task receive;
                using (var socket = new Socket(SocketType.Stream, ProtocolType.Tcp))
                {
                    await socket.ConnectAsync(backend);
                    receive = socket.ReceiveAsync(new byte[1]);
                }
                await Assert.ThrowsAsync<SocketException>(() => receive);
                break;
        }
    }

    private static async Task<byte[]> EchoAsync(HttpClient http, byte[] body)
    {
        using HttpResponseMessage reply = await http.PostAsync("/echo", new ByteArrayContent(body));
        return await reply.Content.ReadAsByteArrayAsync();
    }

    private static async Task ServeBackendAsync(HttpContext context)
    {
        if (context.Request.Path == "/never") await Task.Delay(Timeout.Infinite, context.RequestAborted).ConfigureAwait(ConfigureAwaitOptions.SuppressThrowing);
        if (context.Request.Path != "/echo")
        {
            context.Abort();
            return;
        }

        byte[] body = new byte[context.Request.ContentLength!.Value];
        await context.Request.Body.ReadExactlyAsync(body);
        await context.Response.Body.WriteAsync(body);
    }
}
