using System.Buffers;
using System.Net;
using Microsoft.Extensions.Logging.Abstractions;
using Microsoft.Extensions.Time.Testing;
using TcpKv.Engine.Core;
using TcpKv.Engine.Edge.Places;

namespace TcpKv.Engine.Tests.Support;

/// <summary>Many connections on one core, with one budget, a clock that the test moves, and a kernel that it plays.</summary>
internal sealed class SimulatedServer
{
    private const int MaxRounds = 100_000;

    private readonly FakeTimeProvider _clock = new();
    private readonly List<SimulatedConnection> _connections = [];

    public SimulatedServer(TcpServerOptions options, long availableBytes = 1L << 40)
    {
        Context = new ServerContext(options, NullLogger.Instance, _clock) { Budget = new BufferBudget(options.MaxBufferMb, availableBytes) };
        Context.Budget.NudgeConnections = () => _connections.ForEach(connection => connection.RequestTurn());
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
        var connection = new SimulatedConnection(this, new Listener(Context, Place.From(0), () => handler, options ?? new()));
        _connections.Add(connection);
        connection.Start(Worker);
        connection.TakeTurn();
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

    /// <summary>Gives turns until no connection wants one.</summary>
    public void Run()
    {
        for (int round = 0; _connections.FindAll(connection => connection.WantsTurn) is [_, ..] due; round++)
        {
            Assert.True(round < MaxRounds, "A connection keeps asking for turns: a real loop would spin.");
            due.ForEach(connection => connection.TakeTurn());
        }
    }
}

internal sealed class SimulatedConnection(SimulatedServer server, Listener listener) : Connection(listener), ISocketProbe
{
    private long _deadline = ServerContext.Never;
    private long _room = long.MaxValue;
    private bool _isTurnScheduled;
    private bool _isSendBlocked;

    public override ISocketProbe Probe => this;

    public ArrayBufferWriter<byte> Sent { get; } = new();

    public bool IsClosed => State == ConnectionState.Closed;

    public bool WasReset { get; private set; }

    public bool WantsTurn => !IsClosed && (_isTurnScheduled || _deadline <= server.Worker.Now);

    public PeerState PeerState { get; set; }

    public bool IsInputQueued { get; set; }

    public Delivery? Delivery { get; set; }

    public PeerState ReadPeerState() => PeerState;

    public bool HasUnreadInput() => IsInputQueued;

    public Delivery? ReadDelivery() => Delivery;

    public void Arrive(ReadOnlySpan<byte> bytes)
    {
        Receive(server.Worker, bytes);
        TakeTurn();
    }

    public void ArriveAtEnd()
    {
        ReceiveEnd();
        TakeTurn();
    }

    /// <summary>From now the socket takes only this many more bytes.</summary>
    public void AllowOutput(long bytes)
    {
        _room = bytes;
        if (bytes > 0) EndBlockedSend();
        TakeTurn();
    }

    public void TakeTurn()
    {
        _isTurnScheduled = false;
        BeginRequestedTurn();
        Advance(server.Worker);
        if (IsClosed) EndBlockedSend();
    }

    protected override bool Send(ArraySegment<byte> bytes, bool isLast, out int sent)
    {
        Assert.False(_isSendBlocked || State >= ConnectionState.Lingering, "A send beside another, or after FIN.");
        sent = (int)Math.Min(bytes.Count, _room);
        _room -= sent;
        Sent.Write(bytes.AsSpan(0, sent));
        _isSendBlocked = sent < bytes.Count;
        return !_isSendBlocked;
    }

    protected override bool TryShutdownSend() => true;

    protected override void CloseSocket(bool reset) => WasReset = reset;

    protected override void ScheduleTurn() => _isTurnScheduled = true;

    protected override void ArmDeadline(long due) => _deadline = due;

    protected override IPEndPoint? FindRemoteEndPoint() => null;

    private void EndBlockedSend()
    {
        if (_isSendBlocked) SendCompleted(server.Worker, 0);
        _isSendBlocked = false;
    }
}
