using System.Collections.Concurrent;
using System.Globalization;
using System.Net;
using System.Runtime.CompilerServices;
using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Hosting;
using Microsoft.AspNetCore.Http;
using TcpKv.AspNetCore.Dispatching;
using TcpKv.AspNetCore.Pipes;
using TcpKv.Engine.Models.MultiLoop;

namespace TcpKv.AspNetCore.Tests.Dispatching;

/// <summary>The rule of the default dispatch, on the way in and on the way out. Alone, since the outbound threads are the whole process's.</summary>
[CollectionDefinition(nameof(AutoDispatchTests), DisableParallelization = true)]
[Collection(nameof(AutoDispatchTests))]
public sealed class AutoDispatchTests
{
    private const string OneLoop = "Auto Auto 1";

    public static TheoryData<bool> BothDirections { get; } = [false, true];

    [LoopTheory, MemberData(nameof(BothDirections))]
    public void However_many_calls_block_a_fixed_few_run_on_our_threads_and_the_rest_on_the_pool(bool isOutbound)
    {
        using var release = new ManualResetEventSlim();
        using var calls = new ResumedCalls(new TestApp(OneLoop));
        int ours = isOutbound ? OutboundPolling.Shared.ApplicationThreads : SharedEpollLoop.ApplicationThreads;
        using var returned = new CountdownEvent(ours + 10);
        string[] threadsBefore = [.. OurThreads().Keys];

        string[] places = [.. Enumerable.Range(0, ours + 10).Select(_ => calls.Begin(isOutbound, () => returned.Signal(release.Wait(Wait.Limit) ? 1 : 0)))];
        release.Set();

        Assert.True(returned.Wait(Wait.Limit));
        Assert.Equal([.. Enumerable.Repeat("ours", ours), .. Enumerable.Repeat("pool", 10)], places);
        Assert.Empty(OurThreads().Keys.Except(threadsBefore));
    }

    [LoopTheory, MemberData(nameof(BothDirections))]
    public void What_a_call_leaves_on_its_thread_reaches_no_later_call(bool isOutbound)
    {
        var local = new AsyncLocal<string>();
        using var calls = new ResumedCalls(new TestApp(OneLoop));

        // With more calls than threads, some thread has two.
        for (int round = 0; round < Environment.ProcessorCount + 5; round++)
        {
            Assert.Equal(("ours", null, null, "-", isOutbound ? "TcpKv outbound" : "TcpKv loop", ThreadPriority.Normal, true), calls.Run(isOutbound, () =>
            {
                Thread thread = Thread.CurrentThread;
                var found = (ResumedCalls.Where, (string?)local.Value, SynchronizationContext.Current, CultureInfo.CurrentCulture.NumberFormat.NegativeSign,
                    thread.Name, thread.Priority, thread.IsBackground);
                local.Value = "left";
                CultureInfo.CurrentCulture = new CultureInfo("") { NumberFormat = { NegativeSign = "minus" } };
                SynchronizationContext.SetSynchronizationContext(new SynchronizationContext());
                (thread.Name, thread.Priority, thread.IsBackground) = ("renamed", ThreadPriority.Lowest, false);
                return found;
            }));
        }
    }

    [LoopTheory, MemberData(nameof(BothDirections))]
    public void An_unhandled_exception_reaches_the_applications_handler_and_costs_no_thread(bool isOutbound) =>
        Assert.Equal("ours", ChildScenarios.Run(nameof(ChildScenarios.ThrowUnhandled), $"{isOutbound}"));

    [LoopTheory, MemberData(nameof(BothDirections))]
    public void The_stack_is_as_deep_as_the_pools(bool isOutbound)
    {
        using var calls = new ResumedCalls(new TestApp(OneLoop));
        int ofPool = Task.Run(FreeStackKibibytes).Done();
        (string where, int kibibytes) = calls.Run(isOutbound, () => (ResumedCalls.Where, FreeStackKibibytes()));

        Assert.Equal("ours", where);
        Assert.InRange(kibibytes, ofPool - 64, ofPool + 64);
    }

    [LoopFact]
    public void Flushes_leave_though_their_call_then_blocks()
    {
        using var release = new ManualResetEventSlim();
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
        var inputs = new ConcurrentQueue<InputPipe>();
        var app = new TestApp(OneLoop);
        app.Builder.WebHost.ConfigureKestrel(kestrel => kestrel.AllowSynchronousIO = true);
        app.Listen(port => port.Use(next => connection =>
        {
            inputs.Enqueue((InputPipe)connection.Transport.Input);
            return next(connection);
        }));
        using (app.Start(web => web.Run(context => context.ReplyAsync($"{ResumedCalls.Where} {new StreamReader(context.Request.Body).ReadToEnd()}"))))
        {
            using var metrics = new AppMetrics(app);
            Peer client = app.Connect();
            Wait.Until(() => inputs.TryPeek(out InputPipe? input) && input.IsReaderAwaiting, "Kestrel to wait for a request");

            client.Send("POST / HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nContent-Length: 4\r\n\r\n");
            Assert.Equal(["HTTP/1.1 100 Continue", ""], [client.ReceiveLine(), client.ReceiveLine()]);
            client.Send("body");

            Assert.Equal("ours body", client.ReceiveText());
            Assert.Equal((1, 0), (metrics["tcpkv.dispatch.requests loop"], metrics["tcpkv.dispatch.requests pool"]));
        }
    }

    [Theory, EveryTransport(Dispatches = [Engine.Dispatch.Auto])]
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

        Wait.Until(() => calls.Run(isOutbound: false, () => ResumedCalls.Where) == "pool" && calls.App.Log.Has("have held a loop's threads"), "the warning");
        release.Set();
        Assert.Equal(1, calls.App.Log.Count("have held a loop's threads"));
    }

    [LoopFact]
    public void The_gauge_stays_high_while_the_pool_is_starved_and_the_loops_hear_nothing() =>
        Assert.Equal("high", ChildScenarios.Run(nameof(ChildScenarios.StarveThePool)));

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

    [LoopFact]
    public void An_idle_server_wakes_none_of_its_threads()
    {
        string[] others = [.. OurThreads().Where(thread => !thread.Value.Contains("outbound")).Select(thread => thread.Key)];
        using TestApp app = new TestApp("Auto Auto 2").Listen().Start(web => web.Run(context => context.ReplyAsync("hello")));
        Peer[] clients = [app.Connect(), app.Connect()];
        for (int round = 0; round < 200; round++) Assert.All(clients, client => Assert.Equal("hello", client.Get("/")));

        // Those of both loops, the outbound ones, the watchdog and the log's.
        Assert.InRange(WakeUps().Length, (2 * (SharedEpollLoop.ApplicationThreads + 1)) + 4 + 2, int.MaxValue);
        Wait.Until(() =>
        {
            string[] before = WakeUps();
            return clients[0].IsSilentFor(TimeSpan.FromMilliseconds(600)) && before.SequenceEqual(WakeUps());
        }, "a while in which none of them wakes");

        string[] WakeUps() => [.. OurThreads().ExceptBy(others, thread => thread.Key).Select(thread => thread.Value)];
    }

    private static int FreeStackKibibytes()
    {
        Span<byte> frame = stackalloc byte[16 << 10];
        return RuntimeHelpers.TryEnsureSufficientExecutionStack() ? FreeStackKibibytes() + (frame.Length >> 10) + frame[0] : 0;
    }

    /// <summary>For each thread of the engine's, its name and the kernel's count of its sleeps.</summary>
    private static Dictionary<string, string> OurThreads() => Directory.GetDirectories("/proc/self/task").Order()
        .Select(thread => (Id: thread, Status: StatusOf(thread)))
        .Where(thread => thread.Status is [var name, ..] && name.Contains("TcpKv ", StringComparison.Ordinal))
        .ToDictionary(thread => thread.Id, thread => thread.Status[0] + thread.Status.Single(line => line.StartsWith("voluntary_ctxt", StringComparison.Ordinal)));

    // Any thread may end while it is read.
    private static string[] StatusOf(string thread)
    {
        try
        {
            return File.ReadAllLines($"{thread}/status");
        }
        catch (IOException)
        {
            return [];
        }
    }
}
