using System.Net;
using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Hosting;
using Microsoft.AspNetCore.Http;
using TcpKv.Engine.Models.MultiLoop;

namespace TcpKv.AspNetCore.Tests.Dispatching;

/// <summary>What the default dispatch does for requests, on a loop's threads, which belong to one host.</summary>
public sealed class InboundDispatchTests
{
    private const string OneLoop = "Auto Auto 1";

    [LoopFact]
    public void Flushes_leave_though_their_call_then_blocks()
    {
        // It isn't disposed, since a call that reached its wait only then would throw and end the process.
        var release = new ManualResetEventSlim();
        using var calls = new ResumedCalls(new TestApp(OneLoop));
        Peer client = calls.OnInput(connection =>
        {
            foreach (string line in (string[])["one", "two", ResumedCalls.Where])
                connection.Transport.Output.WriteAsync(System.Text.Encoding.ASCII.GetBytes($"{line}\n")).Done();
            release.Wait();
        });

        Assert.Equal(["one", "two", "ours"], [client.ReceiveLine(), client.ReceiveLine(), client.ReceiveLine()]);
        release.Set();
    }

    [LoopFact]
    public void A_synchronous_read_of_the_body_sends_100_Continue_and_is_counted_as_the_loops()
    {
        var app = new TestApp(OneLoop);
        app.Builder.WebHost.ConfigureKestrel(kestrel => kestrel.AllowSynchronousIO = true);
        using (app.Listen().Start(web => web.Run(context => context.ReplyAsync($"{ResumedCalls.Where} {new StreamReader(context.Request.Body).ReadToEnd()}"))))
        {
            using var metrics = new AppMetrics(app);
            Peer client = app.Connect();
            app.WaitUntilReading();

            client.Send("POST / HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nContent-Length: 4\r\n\r\n");
            Assert.Equal(["HTTP/1.1 100 Continue", ""], [client.ReceiveLine(), client.ReceiveLine()]);
            client.Send("body");

            Assert.Equal("ours body", client.ReceiveText());
            Assert.Equal((1, 0), (metrics["tcpkv.dispatch.requests loop"], metrics["tcpkv.dispatch.requests pool"]));
        }
    }

    [Theory, InlineData(Contenders.Auto), InlineData(Contenders.Kestrel)]
    public void Route_values_that_are_set_before_routing_are_kept(string transport)
    {
        using TestApp app = new TestApp(transport).Listen().Start(web =>
        {
            web.Use((context, next) =>
            {
                context.Request.RouteValues["tenant"] = "north";
                return next(context);
            });
            web.UseRouting();
            web.Map("/orders", context => context.ReplyAsync($"{context.Request.RouteValues["tenant"]}"));
        });
        Peer client = app.Connect();

        Assert.Equal(["north", "north"], [client.Get("/orders"), client.Get("/orders")]);
    }

    [LoopFact]
    public void Calls_that_hold_a_loops_threads_for_long_bring_one_warning_while_the_pool_serves()
    {
        using var release = new ManualResetEventSlim();
        using var calls = new ResumedCalls(new TestApp(OneLoop));
        for (int count = 0; count < SharedEpollLoop.ApplicationThreads; count++) calls.Begin(isOutbound: false, () => release.Wait());

        Wait.Until(() =>
        {
            Assert.Equal("pool", calls.Run(isOutbound: false, () => ResumedCalls.Where));
            return calls.App.Log.Has("have held a loop's threads");
        }, "the warning");
        release.Set();
        Assert.Equal(1, calls.App.Log.Count("have held a loop's threads"));
    }

    [SkippableFact]
    public void A_child_with_a_parent_death_signal_lives_for_as_long_as_the_host()
    {
        string setpriv = Programs.Require("setpriv", "util-linux");
        using var release = new ManualResetEventSlim();
        ProgramRun? child = null;
        using (var calls = new ResumedCalls(new TestApp(OneLoop)))
        {
            // The thread that has started the child is held, and the pool takes over its work.
            Assert.Equal("ours", calls.Begin(isOutbound: false, () =>
            {
                child = new ProgramRun(setpriv, "--pdeathsig", "KILL", "cat");
                release.Wait();
            }));
            for (int count = 1; count < SharedEpollLoop.ApplicationThreads; count++) calls.Begin(isOutbound: false, () => release.Wait());
            Assert.Equal("pool", calls.Run(isOutbound: false, () => ResumedCalls.Where));
            release.Set();
            calls.WaitUntilIdle();

            child!.Process.StandardInput.WriteLine("alive");
            child.WaitFor("alive");
        }

        // The threads end with the host, which shows that the signal was armed.
        using (child) Assert.Equal(128 + 9, child.WaitForExit());
    }

    [LoopFact]
    public void Each_endpoint_has_its_own_series_and_no_instrument_counts_requests_that_it_cannot_see()
    {
        IPEndPoint second = new(IPAddress.Loopback, FreePort.Find());
        using TestApp app = new TestApp("Auto").Listen().Listen(endPoint: second).Start(web => web.Run(context => context.ReplyAsync("hello")));
        using var metrics = new AppMetrics(app);
        foreach (IPEndPoint endPoint in (IPEndPoint[])[app.EndPoint, second, second]) app.Connect(endPoint).Get("/");

        Assert.Equal((1, 2), (metrics[$"tcpkv.port.connections.open {app.EndPoint}"], metrics[$"tcpkv.port.connections.open {second}"]));
        Assert.Contains("tcpkv.dispatch.completions loop", metrics.Series);
        Assert.DoesNotContain(metrics.Series.Keys, name => name.Split(' ')[0] is "tcpkv.requests" or "tcpkv.port.requests" or "tcpkv.buffers.waiting");
    }
}
