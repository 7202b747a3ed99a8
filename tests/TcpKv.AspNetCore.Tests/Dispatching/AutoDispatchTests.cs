using System.Globalization;
using System.Runtime.CompilerServices;
using Microsoft.AspNetCore.Builder;
using TcpKv.AspNetCore.Dispatching;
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
    public void Of_sixty_calls_that_keep_their_threads_a_fixed_few_run_on_ours_and_the_rest_on_the_pool(bool isOutbound)
    {
        using var release = new ManualResetEventSlim();
        using var calls = new ResumedCalls(new TestApp(OneLoop));
        int ours = isOutbound ? OutboundPolling.Shared.ApplicationThreads : SharedEpollLoop.ApplicationThreads;
        int count = Math.Max(60, ours + 10);
        using var returned = new CountdownEvent(count);
        string[] threadsBefore = [.. OurThreads().Keys];

        string[] places = [.. Enumerable.Range(0, count).Select(_ => calls.Begin(isOutbound, () => returned.Signal(release.Wait(Wait.Limit) ? 1 : 0)))];
        release.Set();

        Assert.True(returned.Wait(Wait.Limit));
        Assert.Equal([.. Enumerable.Repeat("ours", ours), .. Enumerable.Repeat("pool", count - ours)], places);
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
    public void The_stack_is_as_deep_as_the_pools(bool isOutbound)
    {
        using var calls = new ResumedCalls(new TestApp(OneLoop));
        int ofPool = Task.Run(FreeStackKibibytes).Done();
        (string where, int kibibytes) = calls.Run(isOutbound, () => (ResumedCalls.Where, FreeStackKibibytes()));

        Assert.Equal("ours", where);
        Assert.InRange(kibibytes, ofPool - 64, ofPool + 64);
    }

    [LoopFact]
    public void An_idle_server_wakes_none_of_its_threads()
    {
        string[] others = [.. OurThreads().Where(thread => !thread.Value.Contains("outbound")).Select(thread => thread.Key)];
        using TestApp app = new TestApp("Auto Auto 2").Listen().Start(web => web.Run(context => context.ReplyAsync("hello")));
        Peer[] clients = [app.Connect(), app.Connect()];
        for (int round = 0; round < 200; round++) Assert.All(clients, client => Assert.Equal("hello", client.Get("/")));

        Assert.Equal(2 * (SharedEpollLoop.ApplicationThreads + 1), WakeUps().Count(thread => thread.Contains("TcpKv loop")));
        Assert.All((string[])["outbound", "watchdog", "log"], name => Assert.Contains(WakeUps(), thread => thread.Contains($"TcpKv {name}")));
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
