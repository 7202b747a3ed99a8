using System.Diagnostics;
using System.Runtime.CompilerServices;
using System.Runtime.ExceptionServices;
using System.Runtime.InteropServices;
using Microsoft.AspNetCore.Builder;
using Microsoft.Extensions.DependencyInjection;
using TcpKv.AspNetCore.Dispatching;
using TcpKv.Engine;

namespace TcpKv.AspNetCore.Tests.Support;

/// <summary>Scenes that change the whole process, so that a test runs each in a child and reads what it prints.</summary>
internal static class ChildScenarios
{
    /// <summary>The child runs on the same runtime as the tests.</summary>
    public static string Run(string scenario, string argument = "", string? variable = null)
    {
        string host = Path.Combine(RuntimeEnvironment.GetRuntimeDirectory(), "../../../dotnet");
        var start = new ProcessStartInfo(host, [typeof(ChildScenarios).Assembly.Location, scenario, argument]) { RedirectStandardOutput = true, RedirectStandardError = true };

        // A test of EventLoop with Loops may have set it in this process.
        start.Environment.Remove("DOTNET_SYSTEM_NET_SOCKETS_THREAD_COUNT");
        if (variable?.Split('=') is [var name, var value]) start.Environment[name] = value;
        using Process child = Process.Start(start)!;
        if (!child.WaitForExit(2 * Wait.Limit)) child.Kill();
        string output = (child.StandardOutput.ReadToEnd() + child.StandardError.ReadToEnd()).Trim();
        Assert.True(child.WaitForExit(Wait.Limit) && child.ExitCode == 0, output);
        return output;
    }

    /// <summary>Where a reply resumes its caller, and why if polling is off.</summary>
    public static string ResumeAfterAReply(string setting)
    {
        TestApp app = setting is "" or "later" ? new TestApp("Auto") : new TestApp("Auto", setting);
        if (setting == "later") app.Builder.Services.Configure<TcpServerOptions>(options => options.PollOutbound = false);
        using var calls = new ResumedCalls(app);
        string? line = app.Log.Lines.SingleOrDefault(line => line.Contains("Outbound polling is", StringComparison.Ordinal));
        return $"{calls.Run(isOutbound: true, () => ResumedCalls.Where)}: {line?.Split(". ").Single(part => part.StartsWith("Outbound", StringComparison.Ordinal))}";
    }

    public static string NeverReturn()
    {
        using var calls = new ResumedCalls(new TestApp("Auto"));
        string[] held = [.. Enumerable.Range(0, 2).Select(_ => calls.Begin(isOutbound: true, () => Thread.Sleep(Timeout.Infinite)))];
        string besideTwo = calls.Run(isOutbound: true, () => ResumedCalls.Where);
        Wait.Until(() => OutboundPolling.Shared.BusyThreads == 2, "that call to return");
        int earlyWarnings = calls.App.Log.Count("has held all");

        string third = calls.Begin(isOutbound: true, () => Thread.Sleep(Timeout.Infinite));
        Wait.Until(() => calls.Run(isOutbound: true, () => ResumedCalls.Where) == "pool" && calls.App.Log.Has("has held all 3 polling threads"), "the warning");
        return $"{string.Join(' ', held)} {besideTwo} {earlyWarnings} {third} {calls.App.Log.Count("has held all")}";
    }

    /// <summary>More calls throw than there are threads, so a thread that ended would be missed.</summary>
    public static string ThrowUnhandled(bool isOutbound)
    {
        using var handled = new SemaphoreSlim(0);
        ExceptionHandling.SetUnhandledExceptionHandler(error => error is InvalidDataException && handled.Release() >= 0);
        using var calls = new ResumedCalls(new TestApp("Auto Auto 1"));
        for (int count = 0; count < Environment.ProcessorCount + 5; count++)
        {
            calls.Begin(isOutbound, () => throw new InvalidDataException());
            Assert.True(handled.Wait(Wait.Limit));
        }
        return calls.Run(isOutbound, () => ResumedCalls.Where);
    }

    /// <summary>Whether the gauge is still high once the loops have had no event for longer than the watchdog stays awake for.</summary>
    public static string StarveThePool()
    {
        using var release = new ManualResetEventSlim();
        using TestApp app = new TestApp("Auto").Listen().Start(web => web.Run(context => context.ReplyAsync("hello")));
        using var metrics = new AppMetrics(app);
        Peer client = app.Connect();
        client.Get("/");
        Assert.True(ThreadPool.SetMinThreads(1, 1) && ThreadPool.SetMaxThreads(Environment.ProcessorCount, 1));
        for (int count = 0; count < Environment.ProcessorCount + 100; count++) ThreadPool.QueueUserWorkItem(_ => release.Wait());
        client.Ask("/");

        Wait.Until(() => metrics["tcpkv.dispatch.utilization"] > 0.8, "the gauge to rise");
        bool hasFallen = SpinWait.SpinUntil(() => metrics["tcpkv.dispatch.utilization"] < 0.8, TimeSpan.FromSeconds(1.5));
        release.Set();
        return hasFallen ? "fell" : "high";
    }

    /// <summary>It has no Kestrel, whose own threads may end the process too. The heap stays full for several of the watchdog's checks.</summary>
    public static string FillTheHeap()
    {
        using var server = new TcpServer();
        server.Start();
        Thread.Sleep(300);
        HoldTheWholeHeap();
        return "alive";
    }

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

    private static void Main(string[] arguments) => Console.WriteLine(arguments[0] switch
    {
        nameof(ResumeAfterAReply) => ResumeAfterAReply(arguments[1]),
        nameof(NeverReturn) => NeverReturn(),
        nameof(ThrowUnhandled) => ThrowUnhandled(bool.Parse(arguments[1])),
        nameof(StarveThePool) => StarveThePool(),
        nameof(FillTheHeap) => FillTheHeap(),
        _ => throw new ArgumentException($"There is no scenario {arguments[0]}."),
    });
}
