using System.Diagnostics;
using System.Diagnostics.CodeAnalysis;
using System.Globalization;
using System.IO.Pipelines;
using System.Text;
using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Connections;
using Microsoft.AspNetCore.Http;
using TcpKv.Engine.Models.Loops.Calls;

namespace TcpKv.AspNetCore.Tests.Dispatching;

/// <summary>The default dispatch, on one loop, so that a call which holds it holds everyone.</summary>
public sealed class AutoDispatchTests
{
    private const string OneLoop = "Auto Auto 1";

    private static string Where => Thread.CurrentThread.IsThreadPoolThread ? "pool" : "loop";

    [LoopFact]
    public void A_call_that_blocks_loses_the_loop_and_what_it_flushed_leaves()
    {
        using var release = new ManualResetEventSlim();
        using TestApp app = StartWeb(async context =>
        {
            if (context.Request.Path != "/block" || Where == "pool")
            {
                await context.ReplyAsync(Where);
                return;
            }
            await context.ReplyAsync("blocking");
            release.Wait(Wait.Limit);
        });
        using var counts = new DispatchCounts(app);
        (Peer blocker, Peer bystander) = (app.Connect(), app.Connect());

        Wait.Until(() => blocker.Get("/block") == "blocking", "a call on the loop");
        Wait.Until(() => bystander.Get("/") == "loop", "the loop to serve on");

        Assert.True(counts is { HandOffs: > 0, OnLoop: > 0 });
        release.Set();
    }

    [LoopTheory]
    [InlineData("sleep")]
    [InlineData("compute")]
    public void A_route_with_calls_of_a_millisecond_moves_to_the_pool_alone_and_comes_back_once_it_is_fast(string work)
    {
        bool isSlow = true;
        using TestApp app = new TestApp(OneLoop).Listen().Start(web =>
        {
            web.Map("/fast", context => context.ReplyAsync(Where));
            web.Map("/orders/{id}", context =>
            {
                if (isSlow) TakeAMillisecond(work);
                return context.ReplyAsync(Where);
            });
        });
        using var counts = new DispatchCounts(app);
        Peer client = app.Connect();
        int order = 0;

        Wait.Until(() => client.Get($"/orders/{order++}") == "pool" && app.Log.Has("/orders/{id} blocks or computes"), "the route to move");
        long onPool = counts.OnPool;
        // On a busy host a call can lose its loop before it reaches the route, and then it stays on that thread.
        int served = Enumerable.Range(0, 20).Count(_ => client.Get($"/orders/{order++}") == "pool");
        Assert.InRange(served, 15, 20);
        Wait.Until(() => counts.OnPool >= onPool + served, "the requests to be counted");
        Wait.Until(() => client.Get("/fast") == "loop", "the other route on the loop");
        Assert.Equal(1, app.Log.Count("/orders/{id} blocks"));

        isSlow = false;
        Wait.Until(() => Enumerable.Range(0, 50).Select(_ => client.Get($"/orders/{order++}")).ToList().Contains("loop"), "the route to come back");
    }

    [LoopFact]
    public void A_log_that_is_stuck_and_then_fails_holds_up_no_loop()
    {
        using var release = new ManualResetEventSlim();
        using TestApp app = StartWeb(context =>
        {
            if (context.Request.Path == "/slow") Thread.Sleep(20);
            return context.ReplyAsync(Where);
        });
        app.Log.OnLine = line =>
        {
            if (line.Contains("/slow blocks", StringComparison.Ordinal) && release.Wait(Wait.Limit)) throw new IOException("The disk is full.");
        };
        Peer client = app.Connect();

        Wait.Until(() => client.Get("/slow") == "pool" && app.Log.Has("/slow blocks"), "the path to move");
        Wait.Until(() => client.Get("/") == "loop", "the loop to serve on");
        release.Set();
        Wait.Until(() => client.Get("/slow") == "pool", "the server to go on");
    }

    [LoopFact]
    public void Without_routing_a_path_is_learnt_and_logged_as_text()
    {
        using TestApp app = StartWeb(context =>
        {
            Thread.Sleep(2);
            return context.ReplyAsync(Where);
        });
        Peer client = app.Connect();

        Wait.Until(() => client.Get("/a%0Ab") == "pool" && app.Log.Has("/a%0Ab blocks"), "the path to move");
    }

    [LoopFact]
    public void A_connection_that_blocks_moves_to_the_pool_and_the_others_of_its_port_stay()
    {
        using TestApp app = new TestApp(OneLoop).Listen(port => port.Run(async connection =>
        {
            for (ReadResult read; !(read = await connection.Transport.Input.ReadAsync()).IsCompleted;)
            {
                if (read.Buffer.FirstSpan[0] == 's') Thread.Sleep(2);
                connection.Transport.Input.AdvanceTo(read.Buffer.End);
                await connection.Transport.Output.WriteAsync(Encoding.ASCII.GetBytes(Where));
            }
        })).Start();
        (Peer slow, Peer fast) = (app.Connect(), app.Connect());

        Wait.Until(() => Say(slow, "s") == "pool" && app.Log.Has($"A connection to {app.EndPoint} blocks"), "the connection to move");
        Wait.Until(() => Enumerable.Range(0, 50).Select(_ => Say(fast, "f")).ToList().Contains("loop"), "the other on the loop");
        Assert.Equal("pool", Say(slow, "s"));

        static string Say(Peer client, string word)
        {
            client.Send(word);
            return Encoding.ASCII.GetString(client.Receive(4));
        }
    }

    [LoopTheory]
    [InlineData(true, LoopMonitor.MaxExtraThreads + 1)]
    [InlineData(false, LoopMonitor.MaxExtraThreads / 4)]
    public void However_many_paths_block_the_threads_are_bounded_and_few_go_to_new_paths(bool wereFast, int most)
    {
        using var release = new ManualResetEventSlim();
        int blockedOnLoops = 0, arrived = 0;
        using TestApp app = StartWeb(context =>
        {
            if (!context.Request.QueryString.HasValue) return context.ReplyAsync(Where);

            bool blocks = Where == "loop";
            if (blocks) Interlocked.Increment(ref blockedOnLoops);
            Interlocked.Increment(ref arrived);
            if (blocks) release.Wait(Wait.Limit);
            return context.ReplyAsync("done");
        });
        Peer[] clients = [.. Enumerable.Range(0, 2 * LoopMonitor.MaxExtraThreads).Select(_ => app.Connect())];
        foreach ((int index, Peer client) in clients.Index())
            Wait.Until(() => client.Get(wereFast ? $"/{index}" : "/") == "loop", "the connection on the loop");

        foreach ((int index, Peer client) in clients.Index()) client.Ask($"/{index}?block");
        Wait.Until(() => Volatile.Read(ref arrived) == clients.Length, "every request");

        // On a busy host the port itself may be measured on the pool meanwhile, so fewer is no fault.
        Assert.InRange(blockedOnLoops, 0, most);
        release.Set();
        Assert.All(clients, client => Assert.Equal("done", client.ReceiveText()));
    }

    [Theory, EveryTransport(Dispatches = [Engine.Dispatch.Auto])]
    [SuppressMessage("Reliability", "CA2012", Justification = "An await would clean up by itself.")]
    public void Ambient_state_that_a_callback_leaves_behind_reaches_no_later_call(string transport)
    {
        var local = new AsyncLocal<string>();
        using var ends = new BothEnds(transport);
        for (int round = 0; round < 5; round++)
        {
            var seen = new TaskCompletionSource<(string?, SynchronizationContext?, string)>();
            var read = ends.Input.ReadAsync().GetAwaiter();
            read.UnsafeOnCompleted(() =>
            {
                ends.Input.AdvanceTo(read.GetResult().Buffer.End);
                (string?, SynchronizationContext?, string) found = (local.Value, SynchronizationContext.Current, CultureInfo.CurrentCulture.NumberFormat.NegativeSign);
                local.Value = "left";
                CultureInfo.CurrentCulture = new CultureInfo("") { NumberFormat = { NegativeSign = "minus" } };
                SynchronizationContext.SetSynchronizationContext(new SynchronizationContext());
                seen.SetResult(found);
            });
            ends.Client.Send("x");
            Assert.Equal((null, null, "-"), seen.Task.Done());
        }
    }

    [Theory]
    [InlineData(Contenders.EventLoop)]
    [InlineData(Contenders.ThreadPerConnection)]
    public void On_a_model_whose_loop_cannot_be_handed_over_it_means_the_pool(string model)
    {
        using TestApp app = new TestApp(model).Listen().Start(web => web.Run(context => context.ReplyAsync(Where)));
        Peer client = app.Connect();

        Assert.All(Enumerable.Range(0, 20), _ => Assert.Equal("pool", client.Get("/")));
        Assert.True(app.Log.Has(model));
    }

    private static TestApp StartWeb(RequestDelegate serve) => new TestApp(OneLoop).Listen().Start(web => web.Run(serve));

    private static void TakeAMillisecond(string work)
    {
        if (work == "sleep")
        {
            Thread.Sleep(1);
            return;
        }
        var thread = new Engine.Interop.ThreadUsage();
        for (long end = thread.CpuTicks + TimeSpan.TicksPerMillisecond; thread.CpuTicks < end;) Stopwatch.GetTimestamp();
    }
}
