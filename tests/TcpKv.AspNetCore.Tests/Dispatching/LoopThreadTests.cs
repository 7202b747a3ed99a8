using System.Runtime.CompilerServices;
using Microsoft.AspNetCore.Builder;

namespace TcpKv.AspNetCore.Tests.Dispatching;

/// <summary>The threads that run the application under the default dispatch. Alone, since one test counts their wake-ups.</summary>
[CollectionDefinition(nameof(LoopThreadTests), DisableParallelization = true)]
[Collection(nameof(LoopThreadTests))]
public sealed class LoopThreadTests
{
    [LoopFact]
    public void The_stack_is_as_deep_as_the_pools_before_and_after_a_hand_over()
    {
        using var release = new ManualResetEventSlim();
        int kibibytes = 0;
        using TestApp app = new TestApp("Auto Auto 1").Listen().Start(web => web.Run(async context =>
        {
            bool isOnLoop = !Thread.CurrentThread.IsThreadPoolThread;
            if (isOnLoop && context.Request.Path == "/stack") kibibytes = FreeStackKibibytes();
            await context.ReplyAsync(isOnLoop ? "loop" : "pool");
            if (isOnLoop && context.Request.Path == "/block") release.Wait(Wait.Limit);
        }));
        (Peer client, Peer blocker) = (app.Connect(), app.Connect());
        int ofPool = Task.Run(FreeStackKibibytes).Done();

        Wait.Until(() => client.Get("/stack") == "loop", "a call on the first thread");
        Assert.InRange(kibibytes, ofPool - 64, ofPool + 64);

        Wait.Until(() => blocker.Get("/block") == "loop", "a call that keeps its thread");
        Wait.Until(() => client.Get("/stack") == "loop", "a call on the next thread");
        Assert.InRange(kibibytes, ofPool - 64, ofPool + 64);
        release.Set();
    }

    [LoopFact]
    public void The_loops_and_their_monitor_sleep_while_the_server_is_idle()
    {
        using TestApp app = new TestApp("Auto Auto 2").Listen().Start(web => web.Run(context => context.ReplyAsync("hello")));
        Peer[] clients = [app.Connect(), app.Connect()];
        for (int round = 0; round < 20; round++) Assert.All(clients, client => Assert.Equal("hello", client.Get("/")));

        Assert.InRange(WakeUps().Length, 3, int.MaxValue);
        Wait.Until(() =>
        {
            string[] before = WakeUps();
            return clients[0].IsSilentFor(TimeSpan.FromMilliseconds(300)) && before.SequenceEqual(WakeUps());
        }, "a while in which none of them wakes");
    }

    private static int FreeStackKibibytes()
    {
        Span<byte> frame = stackalloc byte[16 << 10];
        return RuntimeHelpers.TryEnsureSufficientExecutionStack() ? FreeStackKibibytes() + (frame.Length >> 10) + frame[0] : 0;
    }

    // The kernel's count for each such thread. Any thread may end while it is read.
    private static string[] WakeUps() =>
    [
        .. Directory.GetDirectories("/proc/self/task").Order().Select(StatusOf)
            .Where(status => status is [var name, ..] && (name.Contains("TcpKv loop") || name.Contains("TcpKv monitor")))
            .Select(status => status.Single(line => line.StartsWith("voluntary_ctxt_switches", StringComparison.Ordinal))),
    ];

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
