using System.Buffers;
using System.Diagnostics;
using System.Net;
using System.Text;
using Microsoft.Extensions.Logging;
using TcpKv.Engine.Core;
using TcpKv.Engine.Edge;
using TcpKv.Engine.Edge.Listening;

namespace TcpKv.Engine.Testing;

/// <summary>
/// Runs a handler of either kind on the engine's real state machine, with its limits and time-outs, but with no socket
/// and on a <see cref="TestClock"/>. Each call runs until there is nothing left to do, and returns what the handler has
/// sent since the last. One thread at a time may use it.
/// </summary>
public sealed class TestConnection
{
    private static readonly TimeSpan RealTimeout = TimeSpan.FromSeconds(30);

    private readonly FailureLog _log = new();
    private readonly TestSocket _socket;

    /// <summary>Connects. What the handler sends first comes from the next call.</summary>
    /// <param name="handler">The handler under test.</param>
    /// <param name="listener">The port's settings. Its TLS and trusted proxies are ignored.</param>
    /// <param name="options">The server's time-outs and limits.</param>
    /// <param name="clock">By default, one of its own.</param>
    /// <param name="remoteEndPoint">The peer's address. By default it is on loopback.</param>
    /// <param name="tls">What the handler is told that a handshake settled: at the start, or with <see cref="ListenerOptions.DeferTls"/> when it asks for one.</param>
    public TestConnection(
        FrameHandler handler,
        ListenerOptions? listener = null,
        TcpServerOptions? options = null,
        TestClock? clock = null,
        IPEndPoint? remoteEndPoint = null,
        TlsInfo? tls = null)
        : this(ArrayPool<byte>.Shared, handler, listener, options, clock, remoteEndPoint, tls)
    {
    }

    internal TestConnection(
        ArrayPool<byte> buffers,
        FrameHandler handler,
        ListenerOptions? listener = null,
        TcpServerOptions? options = null,
        TestClock? clock = null,
        IPEndPoint? remoteEndPoint = null,
        TlsInfo? tls = null)
    {
        ArgumentNullException.ThrowIfNull(handler);
        listener?.Validate();
        bool defersTls = listener is { DeferTls: true };
        if (defersTls) listener = listener! with { Tls = tls is null ? null : new() { SelectCertificate = _ => null } };
        Clock = clock ?? new TestClock();
        var server = new ServerContext((options ?? new()).ValidatedCopy(), _log, Clock) { Cleanups = new Cleanups(Clock) { Queue = Clock.Queue } };
        server.Admission.TryAdmit();
        Worker worker = server.Workers.Add(buffers, isShared: true);
        worker.Continuations = Clock.Continuations;
        _socket = new TestSocket(
            new Listener(server, new ServerEdge(server.Options, _log, Clock), ListenAddress.From(0), () => handler, listener ?? new()),
            worker,
            Clock,
            remoteEndPoint ?? new IPEndPoint(IPAddress.Loopback, 50_000))
        {
            Stage = new PlainStage(defersTls ? null : tls),
            DeferredTls = tls,
        };
        Clock.Add(_socket);
        Step(() => _socket.Start(_socket.CurrentWorker));
    }

    /// <summary>The clock that it runs on.</summary>
    public TestClock Clock { get; }

    /// <summary>Whether a real model would be reading now.</summary>
    public bool WantsInput => _socket.WantsInput;

    /// <summary>Whether the peer would have seen the end of the stream, or a reset.</summary>
    public bool HasEnded => _socket.State >= ConnectionState.Lingering || _socket.IsHalfClosed;

    /// <summary>Whether the connection has gone. An orderly close waits 3 seconds for the peer's own.</summary>
    public bool IsClosed => _socket.State == ConnectionState.Closed;

    /// <summary>Whether it was closed with a reset.</summary>
    public bool WasReset => _socket.WasReset;

    /// <summary>Why it is closing, or null while it is open.</summary>
    public CloseReason? CloseReason => _socket.State == ConnectionState.Open ? null : _socket.Reason;

    /// <summary>The first exception from the handler, which the engine caught and would have logged.</summary>
    public Exception? Failure => _log.Failure;

    internal Connection Core => _socket;

    /// <summary>The peer's bytes arrive.</summary>
    public byte[] Receive(ReadOnlySpan<byte> bytes)
    {
        SynchronizationContext? tests = SynchronizationContext.Current;
        SynchronizationContext.SetSynchronizationContext(null);
        try
        {
            if (!bytes.IsEmpty && !IsClosed) _socket.Receive(_socket.CurrentWorker, bytes);
        }
        finally
        {
            SynchronizationContext.SetSynchronizationContext(tests);
        }
        return TakeOutput();
    }

    /// <summary>The peer's text arrives. Both it and the result are UTF-8.</summary>
    public string ReceiveText(string text) => Encoding.UTF8.GetString(Receive(Encoding.UTF8.GetBytes(text)));

    /// <summary>Like <see cref="ReceiveText"/>, and then waits as <see cref="TakeOutputAsync"/> does.</summary>
    /// <inheritdoc cref="TakeOutputAsync" path="/exception"/>
    public async Task<string> ReceiveTextAsync(string text)
    {
        byte[] first = Receive(Encoding.UTF8.GetBytes(text));
        return Encoding.UTF8.GetString([.. first, .. await TakeOutputAsync()]);
    }

    /// <summary>The peer's FIN arrives.</summary>
    public byte[] ReceiveEnd()
    {
        if (!IsClosed) _socket.ReceiveEnd();
        return TakeOutput();
    }

    /// <summary>Time passes, as with <see cref="TestClock.Advance"/>.</summary>
    public byte[] Wait(TimeSpan time)
    {
        Clock.Advance(time);
        return TakeOutput();
    }

    /// <summary>From now the peer reads only this many more bytes. At first there is no limit.</summary>
    public byte[] AllowOutput(long bytes)
    {
        _socket.Room = bytes;
        if (bytes > 0) _socket.EndBlockedSend();
        return TakeOutput();
    }

    /// <summary>
    /// The server begins to stop. It waits for a conversation, a frame that has begun, and a new connection's first, until
    /// <see cref="TcpServerOptions.DrainTimeoutSeconds"/> have passed on the <see cref="Clock"/>.
    /// </summary>
    public byte[] Drain()
    {
        if (_socket.Server.Phase == ServerPhase.Running)
        {
            TimeSpan timeout = TimeSpan.FromSeconds(_socket.Server.Options.DrainTimeoutSeconds);
            _socket.Server.Phase = ServerPhase.Draining;
            EnterPhaseAfter(timeout - Engine.Core.Drain.ClosingTime(timeout), ServerPhase.Finishing);
            EnterPhaseAfter(timeout, ServerPhase.Aborting);
        }
        return TakeOutput();
    }

    /// <summary>The peer resets the connection.</summary>
    public void Reset() => Step(() => _socket.Abort(_socket.CurrentWorker, Engine.CloseReason.ConnectionLost));

    /// <summary>Goes on with whatever has become possible, such as a task that the test has completed, or a push.</summary>
    public byte[] TakeOutput()
    {
        Step(null);
        return TakeSent();
    }

    /// <summary>
    /// For a handler that awaits real work, such as a file or a database: waits until it owes no reply, or needs the peer.
    /// Once the connection has gone, waits until the handler has ended. The <see cref="Clock"/> stands still meanwhile.
    /// </summary>
    /// <exception cref="TimeoutException">That took 30 real seconds.</exception>
    public Task<byte[]> TakeOutputAsync() => RunUntilAsync(
        isCleanedUp => isCleanedUp && !_socket.IsWorking,
        "The handler is still working. If it waits for the test's clock, call Wait.");

    /// <summary>
    /// For output that no call owes, such as a push or what a relay passes on: waits until the handler has sent something, or
    /// the stream has ended. The <see cref="Clock"/> stands still meanwhile.
    /// </summary>
    /// <inheritdoc cref="TakeOutputAsync" path="/exception"/>
    public Task<byte[]> WaitForOutputAsync() => RunUntilAsync(_ => _socket.Sent.WrittenCount > 0 || HasEnded, "The handler has sent nothing.");

    /// <summary>Shows the handler bytes before they arrive, as a model that receives in batches does.</summary>
    internal void Prefetch(ReadOnlySpan<byte> bytes)
    {
        _socket.Prefetch(bytes, pass: 0);
        _socket.Prefetch(bytes, pass: 1);
    }

    private async Task<byte[]> RunUntilAsync(Func<bool, bool> isDone, string timeoutMessage)
    {
        long start = Stopwatch.GetTimestamp();
        while (true)
        {
            Step(null);
            Task ended = _socket.Server.Cleanups.WhenIdle();
            bool isCleanedUp = ended.IsCompleted;
            if (isDone(isCleanedUp)) return TakeSent();

            Task next = isCleanedUp ? Clock.WhenWorkArrives() : Task.WhenAny(Clock.WhenWorkArrives(), ended);
            TimeSpan left = RealTimeout - Stopwatch.GetElapsedTime(start);
            if (left <= TimeSpan.Zero) throw new TimeoutException(timeoutMessage);

            await next.WaitAsync(left).ConfigureAwait(ConfigureAwaitOptions.ContinueOnCapturedContext | ConfigureAwaitOptions.SuppressThrowing);
        }
    }

    private void EnterPhaseAfter(TimeSpan delay, ServerPhase phase) => Clock.CreateTimer(
        _ =>
        {
            _socket.Server.Phase = phase;
            _socket.Schedule();
        },
        state: null, delay, Timeout.InfiniteTimeSpan);

    private byte[] TakeSent()
    {
        byte[] output = _socket.Sent.WrittenSpan.ToArray();
        _socket.Sent.ResetWrittenCount();
        return output;
    }

    private void Step(Action? step)
    {
        _socket.Schedule();
        Clock.Run(step);
    }

    private sealed class FailureLog : ILogger
    {
        public Exception? Failure { get; private set; }

        public IDisposable? BeginScope<TState>(TState state) where TState : notnull => null;

        public bool IsEnabled(LogLevel logLevel) => true;

        public void Log<TState>(LogLevel logLevel, EventId eventId, TState state, Exception? exception, Func<TState, Exception?, string> formatter) =>
            Failure ??= exception;
    }
}
