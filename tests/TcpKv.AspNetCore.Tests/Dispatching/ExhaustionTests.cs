using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using Microsoft.AspNetCore.Builder;
using TcpKv.Engine;
using TcpKv.Engine.Models.MultiLoop;

namespace TcpKv.AspNetCore.Tests.Dispatching;

/// <summary>The process runs out of descriptors, memory or pool threads.</summary>
public sealed class ExhaustionTests
{
    private const int OpenFilesResource = 7;

    // The runtime would start a thread for tiered compilation, and can't without a descriptor.
    [LoopFact]
    public void With_no_descriptor_free_calls_that_block_hold_up_no_other_request() => ChildProcess.Run(() =>
    {
        using var blocked = new SemaphoreSlim(0);
        using var release = new SemaphoreSlim(0);
        using TestApp app = new TestApp("Auto Auto 1").Listen().Start(web => web.Run(context =>
        {
            if (context.Request.Path == "/block")
            {
                blocked.Release();
                release.Wait();
            }
            return context.ReplyAsync("hello");
        }));
        Peer other = app.Connect();
        Peer[] blockers = [.. Enumerable.Range(0, SharedEpollLoop.ApplicationThreads + 1).Select(_ => app.Connect())];

        // The pool can start no thread later, and nor can an assembly be loaded. So the pool is filled, and all is done once before.
        int workers = Math.Max(Environment.ProcessorCount, 8);
        Assert.True(ThreadPool.SetMinThreads(workers, 1) && ThreadPool.SetMaxThreads(workers, 1));
        using var allStarted = new Barrier(workers);
        Task.WhenAll(Enumerable.Range(0, workers).Select(_ => Task.Run(allStarted.SignalAndWait))).Done();
        ServeBesideBlockedCalls();

        long[] limits = new long[2];
        Assert.Equal((0, 0), (getrlimit(OpenFilesResource, limits), setrlimit(OpenFilesResource, [0, limits[1]])));
        try
        {
            Assert.Equal(-1, dup(2));
            ServeBesideBlockedCalls();
        }
        finally
        {
            _ = setrlimit(OpenFilesResource, limits);
        }

        void ServeBesideBlockedCalls()
        {
            foreach (Peer blocker in blockers)
            {
                blocker.Ask("/block");
                Assert.True(blocked.Wait(Wait.Limit));
            }
            Assert.Equal("hello", other.Get("/"));
            release.Release(blockers.Length);
            Assert.All(blockers, blocker => Assert.Equal("hello", blocker.ReceiveText()));
        }
    }, "DOTNET_TieredCompilation=0");

    [LoopFact]
    public void The_gauge_stays_high_while_the_pool_is_starved_and_the_loops_hear_nothing() => ChildProcess.Run(() =>
    {
        // It isn't disposed, since a call that reached its wait only then would throw and end the process.
        var release = new ManualResetEventSlim();
        using TestApp app = new TestApp("Auto").Listen().Start(web => web.Run(context => context.ReplyAsync("hello")));
        using var metrics = new AppMetrics(app);
        Peer client = app.Connect();
        client.Get("/");
        Assert.True(ThreadPool.SetMinThreads(1, 1) && ThreadPool.SetMaxThreads(Environment.ProcessorCount, 1));
        for (int count = 0; count < Environment.ProcessorCount + 100; count++) ThreadPool.QueueUserWorkItem(_ => release.Wait());
        client.Ask("/");
        Wait.Until(() => metrics["tcpkv.dispatch.utilization"] > 0.8, "the gauge to rise");

        // By then the loops have had no event for longer than an idle server's watchdog stays awake.
        Thread.Sleep(TimeSpan.FromSeconds(1.5));
        double utilization = metrics["tcpkv.dispatch.utilization"];
        release.Set();
        Assert.InRange(utilization, 0.8, 1);
    });

    // It has no Kestrel, whose own threads may end the process too. The heap stays full for several of the watchdog's checks.
    [Fact]
    public void A_full_heap_ends_none_of_the_servers_own_threads() => ChildProcess.Run(() =>
    {
        using var server = new TcpServer();
        server.Start();
        Thread.Sleep(300);
        HoldTheWholeHeap();
        Assert.True(server.IsAccepting);
    }, "DOTNET_GCHeapHardLimit=0x1000000");

    // A method of its own, since code that isn't optimized yet keeps its locals alive until it returns.
    [MethodImpl(MethodImplOptions.NoInlining)]
    private static void HoldTheWholeHeap()
    {
        object[]? held = null;
        foreach (int length in (int[])[1000, 1, 1, 1])
        {
            try
            {
                while (true)
                {
                    object[] next = new object[length];
                    next[0] = held!;
                    held = next;
                }
            }
            catch (OutOfMemoryException)
            {
                Thread.Sleep(300);
            }
        }
        GC.KeepAlive(held);
    }

    [DllImport("libc")]
    private static extern int getrlimit(int resource, [Out] long[] limits);

    [DllImport("libc")]
    private static extern int setrlimit(int resource, long[] limits);

    [DllImport("libc")]
    private static extern int dup(int descriptor);
}
