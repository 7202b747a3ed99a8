using System.Diagnostics;
using System.Diagnostics.Metrics;
using System.Globalization;
using System.Net;
using System.Net.Sockets;
using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Connections.Features;
using Microsoft.AspNetCore.Http;
using Microsoft.AspNetCore.Http.Features;
using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.Logging;
using TcpKv.Engine;

namespace TcpKv.AspNetCore.Tests.Transport;

/// <summary>The host's log sinks and listeners fail or stall. Alone, since listeners and descriptors are the whole process's.</summary>
[CollectionDefinition(nameof(FaultyHostTests), DisableParallelization = true)]
[Collection(nameof(FaultyHostTests))]
public sealed class FaultyHostTests
{
    private const int Clients = 8;
    private const int MaxConnections = 6;

    public static TheoryData<string> Models { get; } = [.. Contenders.Production];

    [LoopTheory, MemberData(nameof(Models))]
    public void Sinks_and_listeners_that_throw_at_random_send_no_byte_astray_and_leak_nothing(string model)
    {
        var faults = new RandomFaults(seed: 29);
        using ActivityListener traces = faults.ListenToTraces();
        using MeterListener meters = faults.ListenToMeters();
        var app = new TestApp(model, $"MaxConnections={MaxConnections}");
        app.Builder.Logging.AddProvider(faults).AddFilter<RandomFaults>(null, LogLevel.Debug);
        app.Builder.Services.AddTcpServer().Listen(0, _ => new LineEcho());
        using (app.Listen().Start(web => web.Run(ReplyLateAsync)))
        {
            IPEndPoint engine = app.App.Services.GetRequiredService<TcpServer>().Listeners[0].EndPoint;
            string[] socketsBefore = OpenSockets();
            int[] answered = Task.WhenAll(Enumerable.Range(0, Clients).Select(seed => Task.Run(() => RunClient(app.EndPoint, engine, seed)))).Done();

            Assert.True(answered.Sum() >= Clients, "Nearly every connection was refused.");
            Assert.All(Enum.GetValues<Caller>(), caller => Assert.NotEqual(0, faults.Thrown[(int)caller]));
            Wait.Until(() => CountSocketsSince(socketsBefore) == 0, "every socket to be closed");

            // Each slot can be had again.
            for (int slot = 0; slot < MaxConnections; slot++)
            {
                Assert.Equal("/0/kestrel", app.Connect().Get("/0/kestrel"));
                Assert.Equal("engine", Echo(app.Connect(engine), "engine"));
            }
        }
    }

    [Theory, EveryTransport]
    public void A_sink_that_stalls_on_the_events_of_other_connections_delays_no_open_one(string transport)
    {
        using var release = new ManualResetEventSlim();
        var app = new TestApp(transport, "Loops=1", "MaxConnections=2");
        app.Builder.Logging.AddFilter("Microsoft.AspNetCore.Server.Kestrel.Connections", LogLevel.Debug);
        using (app.Listen().Start(web => web.Run(context => context.ReplyAsync("hello"))))
        {
            Peer open = app.Connect();
            open.Get("/");
            app.Log.OnLine = line =>
            {
                if (line.Contains("accepted.", StringComparison.Ordinal) || line.Contains("Refused", StringComparison.Ordinal)) release.Wait();
            };
            try
            {
                app.Connect();
                app.Connect();
                Wait.Until(() => app.Log.Count("accepted.") == 2 && (transport == Contenders.Kestrel || app.Log.Has("Refused")), "the sink to stall");
                Assert.Equal("hello", open.Get("/"));
            }
            finally
            {
                release.Set();
            }
        }
    }

    [Theory, EveryTransport(Reference = false)]
    public void A_trace_listener_that_stalls_delays_no_request_and_then_gets_the_whole_activity(string transport)
    {
        using var release = new ManualResetEventSlim();
        var stopped = new TaskCompletionSource<Activity>();
        using var listener = new ActivityListener
        {
            ShouldListenTo = source => source.Name == "TcpKv.Engine",
            Sample = (ref ActivityCreationOptions<ActivityContext> _) => ActivitySamplingResult.AllData,
            ActivityStarted = _ => release.Wait(2 * Wait.Limit),
            ActivityStopped = activity => stopped.TrySetResult(activity),
        };
        ActivitySource.AddActivityListener(listener);
        using TestApp app = new TestApp(transport).Listen().Start(web => web.Run(context => context.ReplyAsync("hello")));

        using (Peer client = app.Connect()) Assert.Equal("hello", client.Get("/"));
        release.Set();
        Assert.Equal($"{app.EndPoint}", stopped.Task.Done().GetTagItem("tcpkv.port"));
    }

    [LoopTheory, EveryTransport]
    public void A_reset_during_a_slow_request_keeps_no_descriptor(string transport)
    {
        var release = new TaskCompletionSource();
        int waiting = 0;
        using TestApp app = new TestApp(transport).Listen().Start(web => web.Run(context =>
        {
            // Every other one has asked for its socket, which takes no second descriptor.
            if (Interlocked.Increment(ref waiting) % 2 == 0) context.Features.GetRequiredFeature<IConnectionSocketFeature>().Socket.NoDelay = true;
            return release.Task;
        }));
        string[] before = OpenSockets();
        Peer[] clients = [.. Enumerable.Range(0, 20).Select(_ => app.Connect())];
        foreach (Peer client in clients) client.Ask("/");
        Wait.Until(() => Volatile.Read(ref waiting) == clients.Length, "the requests");

        // Both ends of each connection are in this process.
        Assert.Equal(2 * clients.Length, CountSocketsSince(before));

        foreach (Peer client in clients) client.Reset();
        Wait.Until(() => CountSocketsSince(before) == 0, "every socket to be closed");
        release.SetResult();
    }

    [Theory, EveryTransport(Reference = false)]
    public void A_socket_that_is_kept_after_a_reset_counts_against_MaxConnections(string transport)
    {
        using var ends = new BothEnds(transport, "MaxConnections=1");
        CancellationToken closed = ends.Connection.ConnectionClosed;
        ends.Client.Reset();
        closed.Done();

        ends.App.Connect().WaitUntilClosed();
        Wait.Until(() => ends.App.Log.Has("MaxConnections is reached"), "the refusal");

        ends.Connection.Abort();
        Wait.Until(() => ends.App.Connect().IsSilentFor(TimeSpan.FromMilliseconds(50)), "a connection that stays");
    }

    // A reply names its request, so one that reaches another client shows.
    private static async Task ReplyLateAsync(HttpContext context)
    {
        string path = context.Request.Path.Value!;
        await Task.Delay(int.Parse(path.Split('/')[1], CultureInfo.InvariantCulture));
        await context.ReplyAsync(path);
    }

    private static int RunClient(IPEndPoint kestrel, IPEndPoint engine, int seed)
    {
        var random = new Random(seed);
        int answered = 0;
        for (int round = 0; round < 100; round++)
        {
            (bool isHttp, bool resets, string text) = (random.Next(3) > 0, random.Next(3) == 0, $"/{random.Next(6)}/{seed}/{round}");
            try
            {
                using var client = new Peer(isHttp ? kestrel : engine);
                Assert.Equal(text, isHttp ? client.Get(text) : Echo(client, text));
                answered++;
                if (!resets) continue;

                if (isHttp) client.Ask("/3/abandoned");
                client.IsSilentFor(TimeSpan.FromMilliseconds(1));
                client.Reset();
            }
            catch (Exception error) when (error is EndOfStreamException or SocketException { SocketErrorCode: not SocketError.TimedOut })
            {
                // There are more clients than slots, so that refusals are logged too.
                Thread.Yield();
            }
        }
        return answered;
    }

    private static string Echo(Peer client, string line)
    {
        client.Send($"{line}\n");
        return client.ReceiveLine();
    }

    /// <summary>For each descriptor that is a socket, the kernel's name of that socket.</summary>
    private static string[] OpenSockets() =>
    [
        .. Directory.GetFileSystemEntries("/proc/self/fd")
            .Select(descriptor => new FileInfo(descriptor).LinkTarget ?? "")
            .Where(target => target.StartsWith("socket:", StringComparison.Ordinal)),
    ];

    private static int CountSocketsSince(string[] before) => OpenSockets().Count(socket => !before.Contains(socket));

    private enum Caller
    {
        Log,
        Trace,
        Meter,
    }

    private sealed class LineEcho() : FramedHandler(Framing.Lines)
    {
        protected override void OnFrame(ReadOnlySpan<byte> payload, ref Outbox outbox) => WriteFrame(payload, ref outbox);
    }

    /// <summary>Throws for half of what the engine and the transport tell it. Kestrel's own events are left alone.</summary>
    private sealed class RandomFaults(int seed) : ILoggerProvider
    {
        private readonly Random _random = new(seed);

        public int[] Thrown { get; } = new int[3];

        public ILogger CreateLogger(string categoryName) =>
            new Sink(categoryName.StartsWith("TcpKv", StringComparison.Ordinal) || categoryName.EndsWith("Transport.Sockets", StringComparison.Ordinal) ? this : null);

        public ActivityListener ListenToTraces()
        {
            var listener = new ActivityListener
            {
                ShouldListenTo = source => source.Name == "TcpKv.Engine",
                Sample = (ref ActivityCreationOptions<ActivityContext> _) => MayThrow(Caller.Trace) ? ActivitySamplingResult.AllData : default,
                ActivityStarted = _ => MayThrow(Caller.Trace),
                ActivityStopped = _ => MayThrow(Caller.Trace),
            };
            ActivitySource.AddActivityListener(listener);
            return listener;
        }

        public MeterListener ListenToMeters()
        {
            // Started first, so that it throws only for instruments that are published from now on.
            var listener = new MeterListener();
            listener.Start();
            listener.InstrumentPublished = (instrument, _) =>
            {
                if (instrument.Meter.Name == "TcpKv.Engine" && (!instrument.IsObservable || MayThrow(Caller.Meter))) listener.EnableMeasurementEvents(instrument);
            };
            listener.SetMeasurementEventCallback<long>((_, _, _, _) => MayThrow(Caller.Meter));
            return listener;
        }

        public void Dispose()
        {
        }

        private bool MayThrow(Caller caller)
        {
            lock (_random)
            {
                if (_random.Next(2) == 0) return true;

                Thrown[(int)caller]++;
            }
            throw new IOException("No space left on device");
        }

        private sealed class Sink(RandomFaults? faults) : ILogger
        {
            public bool IsEnabled(LogLevel logLevel) => faults?.MayThrow(Caller.Log) ?? false;

            public void Log<TState>(LogLevel logLevel, EventId eventId, TState state, Exception? exception, Func<TState, Exception?, string> formatter) =>
                faults?.MayThrow(Caller.Log);

            public IDisposable? BeginScope<TState>(TState state) where TState : notnull => null;
        }
    }
}
