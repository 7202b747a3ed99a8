using System.Buffers;
using System.Net;
using Microsoft.Extensions.Logging.Abstractions;
using Microsoft.Extensions.Time.Testing;
using TcpKv.Engine.Core;
using TcpKv.Engine.Edge;
using TcpKv.Engine.Edge.Listening;

namespace TcpKv.Engine.Tests.Support;

/// <summary>Many connections on one core, with one budget, a clock that the test moves, and a kernel that it plays.</summary>
internal sealed class SimulatedServer
{
    private const int MaxRounds = 100_000;

    private readonly FakeTimeProvider _clock = new();
    private readonly List<SimulatedConnection> _connections = [];

    public SimulatedServer(TcpServerOptions options, long availableBytes = 1L << 40)
    {
        Context = new ServerContext(options, NullLogger.Instance, _clock) { Budget = new BufferBudget(options, availableBytes) };
        Context.Budget.ScheduleAllConnections = () => _connections.ForEach(connection => connection.Schedule());
        Worker = Context.Workers.Add(Pool, isShared: true);
    }

    /// <summary>As often as the watchdog sweeps the budget.</summary>
    public static TimeSpan Tick { get; } = TimeSpan.FromMilliseconds(250);

    public ServerContext Context { get; }

    public Worker Worker { get; }

    public CheckedPool Pool { get; } = new();

    public SimulatedConnection Connect(FrameHandler handler, ListenerOptions? options = null)
    {
        Assert.True(Context.Admission.TryAdmit());
        var edge = new ServerEdge(Context.Options, NullLogger.Instance, _clock);
        var connection = new SimulatedConnection(this, new Listener(Context, edge, ListenAddress.From(0), () => handler, options ?? new()));
        _connections.Add(connection);
        connection.Start(Worker);
        connection.Run();
        return connection;
    }

    public void Wait(TimeSpan time)
    {
        for (TimeSpan passed = TimeSpan.Zero; passed < time; passed += Tick)
        {
            Skip(Tick);
            Context.Budget.Sweep();
            Run();
        }
    }

    /// <summary>Time passes, and the server does nothing in it.</summary>
    public void Skip(TimeSpan time)
    {
        _clock.Advance(time);
        Worker.Now = Context.ReadClock();
    }

    /// <summary>Runs connections until none is due.</summary>
    public void Run()
    {
        for (int round = 0; _connections.FindAll(connection => connection.IsDue) is [_, ..] due; round++)
        {
            Assert.True(round < MaxRounds, "A connection keeps scheduling itself: a real loop would spin.");
            due.ForEach(connection => connection.Run());
        }
    }
}

internal sealed class SimulatedConnection(SimulatedServer server, Listener listener) : Connection(listener)
{
    private long _deadline = ServerContext.Never;
    private long _room = long.MaxValue;
    private bool _isEnqueued;
    private bool _isSendBlocked;

    public ArrayBufferWriter<byte> Sent { get; } = new();

    public bool IsClosed => State == ConnectionState.Closed;

    public bool WasReset { get; private set; }

    public bool IsDue => !IsClosed && (_isEnqueued || _deadline <= server.Worker.Now);

    public PeerState PeerState { get; set; }

    public bool IsInputQueued { get; set; }

    public Delivery? Delivery { get; set; }

    public override PeerState ReadPeerState() => PeerState;

    public override bool HasUnreadInput() => IsInputQueued;

    public override Delivery? ReadDelivery() => Delivery;

    public void Arrive(ReadOnlySpan<byte> bytes)
    {
        Receive(server.Worker, bytes);
        Run();
    }

    public void ArriveAtEnd()
    {
        ReceiveEnd();
        Run();
    }

    /// <summary>From now the socket takes only this many more bytes.</summary>
    public void AllowOutput(long bytes)
    {
        _room = bytes;
        if (bytes > 0) EndBlockedSend();
        Run();
    }

    public void Run()
    {
        _isEnqueued = false;
        BeginScheduledRun();
        Advance(server.Worker);
        if (IsClosed) EndBlockedSend();
    }

    public override bool Send(ArraySegment<byte> bytes, bool isLast, out int sent)
    {
        Assert.False(_isSendBlocked || State >= ConnectionState.Lingering, "A send beside another, or after FIN.");
        sent = (int)Math.Min(bytes.Count, _room);
        _room -= sent;
        Sent.Write(bytes.AsSpan(0, sent));
        _isSendBlocked = sent < bytes.Count;
        return !_isSendBlocked;
    }

    public override bool TryShutdownSend() => true;

    protected override void CloseSocket(bool reset) => WasReset = reset;

    protected override void Enqueue() => _isEnqueued = true;

    protected override void ArmDeadline(long due) => _deadline = due;

    protected override IPEndPoint? FindRemoteEndPoint() => null;

    private void EndBlockedSend()
    {
        if (_isSendBlocked) SendCompleted(server.Worker, 0);
        _isSendBlocked = false;
    }
}
