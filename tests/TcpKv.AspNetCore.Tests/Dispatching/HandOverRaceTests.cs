using System.Globalization;
using System.Net.Sockets;
using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Hosting;
using Microsoft.AspNetCore.Http;

namespace TcpKv.AspNetCore.Tests.Dispatching;

/// <summary>A loop that finds a second owner ends the process, so this also shows that none ever has two.</summary>
public sealed class HandOverRaceTests
{
    private const int Clients = 24;
    private const int HandOffsPerApp = 600;

    private enum Step
    {
        Block,
        BlockOnBody,
        BlockAfterFlush,
        Await,
        Abort,
    }

    [LoopTheory]
    [InlineData(1, 1)]
    [InlineData(2, 2)]
    [InlineData(3, 1)]
    [InlineData(4, 3)]
    public void Loops_change_hands_among_blocking_awaiting_aborting_and_stopping_and_every_byte_is_right(int seed, int loops)
    {
        var app = new TestApp($"MultiLoop Auto {loops}");
        app.Builder.WebHost.ConfigureKestrel(kestrel => kestrel.AllowSynchronousIO = true);
        using (app.Listen().Start(web => web.Run(ServeAsync)))
        {
            using var counts = new DispatchCounts(app);
            using var stopping = new CancellationTokenSource();
            Task clients = Task.WhenAll(Enumerable.Range(0, Clients).Select(client => Task.Factory.StartNew(
                () => RunClient(app, new Random((seed * 1000) + client), stopping.Token), TaskCreationOptions.LongRunning)));

            Wait.Until(() => counts.HandOffs >= HandOffsPerApp || clients.IsCompleted, "the hand-offs");
            stopping.Cancel();
            app.StopAsync().Done();

            clients.Done();
            Assert.Empty(app.Log.Errors);
        }
    }

    // Each request has a path of its own that was fast a moment ago, so that there is little to learn and the calls keep coming to the loops.
    private static void RunClient(TestApp app, Random random, CancellationToken stopping)
    {
        try
        {
            for (Peer client = app.Connect(); ;)
            {
                var step = (Step)random.Next(random.Next(4) == 0 ? 5 : 3);
                byte[] body = Samples.Bytes(1 + random.Next(1 << random.Next(18)), random.Next());
                string path = $"/{(int)step}/{random.Next()}";
                client.Get(path);
                client.Ask(path, body.Length);
                if (step == Step.Abort)
                {
                    if (random.Next(2) == 0) client.WaitUntilClosed();
                    client.Reset();
                    client = app.Connect();
                    continue;
                }
                client.Send(body);
                byte[] echo = client.ReceiveBody();
                if (!echo.AsSpan().SequenceEqual(body)) throw new InvalidDataException($"The reply to a {step} differs from its request.");
            }
        }
        catch (Exception error) when (stopping.IsCancellationRequested && error is not (InvalidDataException or SocketException { SocketErrorCode: SocketError.TimedOut }))
        {
            // The server has closed the connection between two requests.
        }
    }

    private static async Task ServeAsync(HttpContext context)
    {
        var step = (Step)int.Parse(context.Request.Path.Value.AsSpan(1, 1), CultureInfo.InvariantCulture);
        byte[] body = new byte[context.Request.ContentLength!.Value];
        context.Response.ContentLength = body.Length;
        if (body.Length == 0) return;

        if (step == Step.BlockAfterFlush) await context.Response.Body.FlushAsync();
        if (step == Step.Await) await Task.Yield();
        else Thread.Sleep(1 + (body.Length % 12));

        if (step == Step.Abort)
        {
            context.Abort();
            return;
        }
        if (step == Step.BlockOnBody) context.Request.Body.ReadExactly(body);
        else await context.Request.Body.ReadExactlyAsync(body);
        await context.Response.Body.WriteAsync(body);
    }
}
