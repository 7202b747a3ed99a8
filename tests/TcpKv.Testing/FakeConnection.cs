using System.Buffers;
using System.Net;
using Microsoft.Extensions.Logging;
using TcpKv.Engine;
using TcpKv.Engine.Core;
using TcpKv.Engine.Edge.Places;

namespace TcpKv.Testing;

/// <summary>
/// Runs a handler on the engine's real state machine, with no socket and a clock that moves only when told to.
/// Each call runs the connection until it has nothing left to do.
/// </summary>
public sealed class FakeConnection
{
    private const int MaxTurnsPerCall = 1_000_000;

    private readonly Clock _clock = new();
    private readonly FailureLog _log = new();
    private readonly FakeSocket _socket;
    private readonly Worker _worker;

    public FakeConnection(FrameHandler handler, ListenerOptions? listener = null, TcpServerOptions? options = null, ArrayPool<byte>? buffers = null)
    {
        var server = new ServerContext(options ?? new(), _log, _clock);
        server.Admission.TryAdmit();
        _worker = server.Workers.Add(buffers ?? ArrayPool<byte>.Shared, isShared: true);
        _socket = new FakeSocket(new Listener(server, Place.From(0), () => handler, listener ?? new()));
        _socket.Start(_worker);
        Run();
    }

    /// <summary>Whether a real model would be reading now.</summary>
    public bool WantsInput => _socket.WantsInput;

    /// <summary>Whether the server has sent FIN, or closed.</summary>
    public bool HasEnded => _socket.State >= ConnectionState.Lingering;

    public bool IsClosed => _socket.State == ConnectionState.Closed;

    public bool WasReset => _socket.WasReset;

    public CloseReason? CloseReason => _socket.State == ConnectionState.Open ? null : _socket.Reason;

    /// <summary>What the handler threw, which the engine caught and logged.</summary>
    public Exception? Failure => _log.Failure;

    internal Connection Core => _socket;

    /// <summary>The peer's bytes arrive, and the output so far is returned.</summary>
    public byte[] Receive(ReadOnlySpan<byte> bytes)
    {
        if (!bytes.IsEmpty) _socket.Receive(_worker, bytes);
        return TakeOutput();
    }

    /// <summary>Shows the handler bytes before they arrive, as a model that receives in batches does.</summary>
    public void Prefetch(ReadOnlySpan<byte> bytes)
    {
        _socket.Prefetch(bytes, pass: 0);
        _socket.Prefetch(bytes, pass: 1);
    }

    /// <summary>The peer's FIN arrives, and the output so far is returned.</summary>
    public byte[] ReceiveEnd()
    {
        _socket.ReceiveEnd();
        return TakeOutput();
    }

    /// <summary>Time passes, stopping at each deadline on the way, and the output so far is returned.</summary>
    public byte[] Wait(TimeSpan time)
    {
        long end = _clock.Ticks + time.Ticks;
        Run();
        while (_socket.Deadline <= end)
        {
            _worker.Now = _clock.Ticks = Math.Max(_socket.Deadline, _clock.Ticks);
            Run();
        }
        _worker.Now = _clock.Ticks = end;
        return TakeOutput();
    }

    /// <summary>From now the socket takes only this many more bytes, and the output so far is returned. At first there is no limit.</summary>
    public byte[] AllowOutput(long bytes)
    {
        _socket.Room = bytes;
        if (bytes > 0) _socket.EndBlockedSend(_worker);
        return TakeOutput();
    }

    public byte[] Drain()
    {
        _socket.Server.Phase = ServerPhase.Draining;
        return TakeOutput();
    }

    public void Reset()
    {
        _socket.Abort(_worker, Engine.CloseReason.ConnectionLost);
        Run();
    }

    /// <summary>Runs the turns that other threads have asked for, and returns the output that hasn't been returned yet.</summary>
    public byte[] TakeOutput()
    {
        Run();
        byte[] output = _socket.Sent.WrittenSpan.ToArray();
        _socket.Sent.ResetWrittenCount();
        return output;
    }

    private void Run()
    {
        int turns = 0;
        do
        {
            if (++turns > MaxTurnsPerCall) throw new InvalidOperationException("The connection keeps asking for turns: a real loop would spin.");
            _socket.WantsTurn = false;
            _socket.BeginRequestedTurn();
            _socket.Advance(_worker);
        }
        while (_socket.WantsTurn);
        if (IsClosed) _socket.EndBlockedSend(_worker);
    }

    private sealed class FakeSocket(Listener listener) : Connection(listener)
    {
        public volatile bool WantsTurn;

        private bool _isSendBlocked;

        public ArrayBufferWriter<byte> Sent { get; } = new();

        public long Room { get; set; } = long.MaxValue;

        public long Deadline { get; private set; } = ServerContext.Never;

        public bool WasReset { get; private set; }

        public void EndBlockedSend(Worker worker)
        {
            if (_isSendBlocked) SendCompleted(worker, 0);
            _isSendBlocked = false;
        }

        protected override bool Send(ArraySegment<byte> bytes, bool isLast, out int sent)
        {
            if (_isSendBlocked || State >= ConnectionState.Lingering) throw new InvalidOperationException("A send beside another, or after FIN.");

            sent = (int)Math.Min(bytes.Count, Room);
            Room -= sent;
            Sent.Write(bytes.AsSpan(0, sent));
            _isSendBlocked = sent < bytes.Count;
            return !_isSendBlocked;
        }

        protected override bool TryShutdownSend() => true;

        protected override void CloseSocket(bool reset) => WasReset = reset;

        protected override void ScheduleTurn() => WantsTurn = true;

        protected override void ArmDeadline(long due) => Deadline = due;

        protected override IPEndPoint? FindRemoteEndPoint() => new(IPAddress.Loopback, 50_000);
    }

    private sealed class Clock : TimeProvider
    {
        public long Ticks { get; set; }

        public override long TimestampFrequency => TimeSpan.TicksPerSecond;

        public override long GetTimestamp() => Ticks;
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
