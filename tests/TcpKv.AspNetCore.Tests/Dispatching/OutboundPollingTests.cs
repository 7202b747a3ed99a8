using System.Net;
using System.Net.Sockets;
using Microsoft.AspNetCore.Connections;
using Microsoft.Extensions.DependencyInjection;
using StackExchange.Redis;
using TcpKv.AspNetCore.Dispatching;
using TcpKv.Engine;
using TcpKv.Engine.Interop;

namespace TcpKv.AspNetCore.Tests.Dispatching;

public sealed class OutboundPollingTests
{
    // A host that turns polling on leaves it on for the process, so those that leave it off come first.
    [LoopFact]
    public void A_reply_resumes_its_caller_on_a_polling_thread_unless_the_log_says_why_not() => ChildProcess.Run(() =>
    {
        Assert.Equal(("pool", null), ResumeAfterAReply(new TestApp("Kestrel")));
        Assert.Equal(("pool", null), ResumeAfterAReply(new TestApp("Auto", "Enabled=false")));
        Assert.Equal(("pool", "off, since TcpServer:Dispatch is ThreadPool"), ResumeAfterAReply(new TestApp("Auto ThreadPool")));
        Assert.Equal(("pool", "off, since TcpServer:PollOutbound is false"), ResumeAfterAReply(new TestApp("Auto", "PollOutbound=false")));

        var turnedOffLate = new TestApp("Auto");
        turnedOffLate.Builder.Services.Configure<TcpServerOptions>(options => options.PollOutbound = false);
        Assert.Equal(("pool", "off, since TcpServer:PollOutbound is false"), ResumeAfterAReply(turnedOffLate));

        Assert.Equal(("ours", $"on, with up to {OutboundPolling.Shared.ApplicationThreads} threads"), ResumeAfterAReply(new TestApp("EventLoop")));
    });

    [LoopFact]
    public void The_runtimes_own_inline_completions_are_left_alone() => ChildProcess.Run(
        () => Assert.Equal(("other", "off, since the runtime's own inline completions are on"), ResumeAfterAReply(new TestApp("Auto"))),
        "DOTNET_SYSTEM_NET_SOCKETS_INLINE_COMPLETIONS=1");

    [LoopFact]
    public void On_one_core_two_calls_that_never_return_leave_a_thread_and_a_third_brings_one_warning() => ChildProcess.Run(() =>
    {
        using var calls = new ResumedCalls(new TestApp("Auto"));
        Assert.Equal(["ours", "ours", "ours"], [BeginEndlessCall(), BeginEndlessCall(), calls.Run(isOutbound: true, () => ResumedCalls.Where)]);
        Assert.False(calls.App.Log.Has("has held all"));

        Assert.Equal("ours", BeginEndlessCall());
        Wait.Until(() =>
        {
            Assert.Equal("pool", calls.Run(isOutbound: true, () => ResumedCalls.Where));
            return calls.App.Log.Has("has held all 3 polling threads");
        }, "the warning");
        Assert.Equal(1, calls.App.Log.Count("has held all"));

        string BeginEndlessCall() => calls.Begin(isOutbound: true, () => Thread.Sleep(Timeout.Infinite));
    }, "DOTNET_PROCESSOR_COUNT=1");

    [LoopFact]
    public void This_runtime_has_the_expected_members_and_passes_the_self_test() => Assert.Null(OutboundPolling.Shared.WhyNot);

    [Theory]
    [InlineData(null, "SocketAsyncEngine")]
    [InlineData(typeof(object), "s_engines")]
    [InlineData(typeof(ChangedEngine), "HandleSyncEventsSpeculatively")]
    public void A_runtime_whose_members_differ_is_left_alone_and_the_member_is_named(Type? engine, string member)
    {
        var polling = new OutboundPolling(() => new RuntimeSocketEngines(engine, typeof(ChangedContext)));
        polling.CountHost(1);
        Assert.Equal(($"this runtime's {member} is missing or has changed", 0), (polling.WhyNot, polling.ApplicationThreads));
    }

    [Theory]
    [InlineData(9)]
    [InlineData(12)]
    public void A_version_that_the_tests_do_not_run_on_is_left_alone(int major) =>
        Assert.Throws<NotSupportedException>(() => RuntimeSocketEngines.RequireTestedVersion(major));

    [SkippableFact]
    public void A_lazy_connect_to_Redis_from_a_completion_finishes()
    {
        string program = Programs.Require("redis-server", "redis-server");
        int port = FreePort.Find();
        using var redis = new ProgramRun(program, "--bind", "127.0.0.1", "--port", $"{port}", "--save", "");
        redis.WaitFor("Ready to accept");
        using var calls = new ResumedCalls(new TestApp("Auto"));
        var lazy = new Lazy<ConnectionMultiplexer>(() => ConnectionMultiplexer.Connect($"127.0.0.1:{port},connectTimeout=30000,syncTimeout=30000"));
        using var counted = new CountdownEvent(Environment.ProcessorCount + 5);
        using var go = new ManualResetEventSlim();

        // More callers than polling threads, so every one of those waits for the connection.
        for (int caller = 0; caller < counted.InitialCount; caller++)
        {
            calls.Begin(isOutbound: true, () =>
            {
                go.Wait();
                lazy.Value.GetDatabase().StringIncrement("callers");
                counted.Signal();
            });
        }
        go.Set();

        Assert.True(counted.Wait(Wait.Limit));
        using ConnectionMultiplexer connection = lazy.Value;
        Assert.Equal(counted.InitialCount, (int)connection.GetDatabase().StringGet("callers"));
    }

    [LoopFact]
    public void Blocking_calls_refused_connections_and_hang_ups_end_as_the_runtime_ends_them()
    {
        using TestApp app = new TestApp("Auto").Listen(port => port.Run(Samples.EchoAsync)).Start();
        using var socket = new Socket(SocketType.Stream, ProtocolType.Tcp) { ReceiveTimeout = (int)Wait.Limit.TotalMilliseconds };

        // After an asynchronous call, the runtime serves blocking ones through the epoll too.
        socket.ConnectAsync(app.EndPoint).Done();
        for (byte round = 0; round < 100; round++)
        {
            byte[] echo = new byte[1];
            socket.Send([round]);
            Assert.Equal((1, round), (socket.Receive(echo), echo[0]));
        }
        Task<int> end = socket.ReceiveAsync(new byte[1]);
        socket.Shutdown(SocketShutdown.Send);
        Assert.Equal(0, end.Done());

        using var refused = new Socket(SocketType.Stream, ProtocolType.Tcp);
        SocketException error = Assert.Throws<SocketException>(() => refused.ConnectAsync(IPAddress.Loopback, FreePort.Find()).Done());
        Assert.Equal(SocketError.ConnectionRefused, error.SocketErrorCode);
    }

    /// <summary>Where a reply resumes its caller, and what the line at the start says of the polling.</summary>
    private static (string Where, string? Polling) ResumeAfterAReply(TestApp app)
    {
        using var calls = new ResumedCalls(app);
        string? line = app.Log.Lines.SingleOrDefault(line => line.Contains("Outbound polling is", StringComparison.Ordinal));
        return (calls.Run(isOutbound: true, () => ResumedCalls.Where), line?.Split("Outbound polling is ")[1].Split(". ")[0]);
    }

#pragma warning disable CS0169, IDE0044, IDE0051, CA1822, CA1823 // Only reflection reads these.
    private sealed class ChangedEngine
    {
        private static ChangedEngine[]? s_engines;
        private static ChangedContext[]? s_registeredContexts;
        private nint _port;
    }

    private sealed class ChangedContext
    {
        public long HandleSyncEventsSpeculatively(long events) => events;
    }
#pragma warning restore
}
