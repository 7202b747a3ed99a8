using System.Net;

namespace TcpKv.Cli.Load;

/// <summary>A connection of a workload. An idle one has no pace.</summary>
internal sealed class LoadConnection(int slot, int number, Conversation conversation, Pace? pace) : Connection(slot, conversation)
{
    /// <summary>Its place among the connections of all threads.</summary>
    public int Number => number;

    public Pace? Pace => pace;

    public bool IsStarted { get; set; }

    /// <summary>It stays out of the run: connecting again would hide a fault of the server's in the averages.</summary>
    public bool HasFailed { get; set; }

    public bool IsWaiting => !HasFailed && (Conversation.InFlight > 0 || IsOpening);

    public bool IsOpening => State == ConnectionState.Connecting || (State == ConnectionState.Open && !Conversation.IsIntroduced);

    public bool IsUnserved => IsWaiting && Conversation.Replies == 0;
}

/// <summary>One thread's share of a workload.</summary>
internal sealed class LoadLoop : ConnectionLoop<LoadConnection>
{
    /// <summary>A streaming connection writes this often before the others get their turn.</summary>
    private const int SendsPerTurn = 16;

    private const int MaxConnectsAtOnce = 256;

    /// <summary>A model that serves only some of its clients never answers the rest, so they get no full time-out.</summary>
    private const long PatienceWithUnserved = 250 * Clock.Millisecond;

    private readonly Workload _workload;
    private readonly SocketAddress _server;
    private readonly long _timeout;
    private readonly (LoadConnection Connection, ScheduledPace Pace)[] _schedule;
    private int _nextScheduled;
    private int _busyAlive;
    private long _sendUntil;
    private long _catchUpUntil;

    public LoadLoop(Workload workload, IReadOnlyList<int> numbers, SocketAddress server, SocketSet sockets)
        : base(CreateConnections(workload, numbers), sockets)
    {
        _workload = workload;
        _server = server;
        _timeout = Clock.FromSeconds(workload.TimeoutSeconds);
        _schedule = [.. Connections.Where(connection => connection.Pace is ScheduledPace).Select(connection => (connection, (ScheduledPace)connection.Pace!))];
        _busyAlive = Connections.Count(connection => connection.Pace is not null);
    }

    public int Unserved => Connections.Count(connection => connection.IsUnserved);

    /// <summary>When the last slice stopped making requests.</summary>
    public long StoppedAt { get; private set; }

    /// <summary>Opens the connections in order. Any that the server leaves waiting go on connecting during the slices.</summary>
    public void Open(long startAt, CancellationToken cancellation)
    {
        Begin(startAt, sendUntil: _workload.ConnectRate is null ? startAt : long.MaxValue);
        List<LoadConnection> connecting = [];
        foreach (LoadConnection connection in Connections)
        {
            long dueAt = startAt + Clock.FromSeconds(connection.Number / _workload.ConnectRate ?? 0);
            RunWhile(() => Clock.Now < dueAt, dueAt, cancellation);
            if (Tally.ErrorTotal > 0 || cancellation.IsCancellationRequested)
                return;

            connection.IsStarted = true;
            if (!_workload.ConnectsPerRequest)
                Connect(connection, _server);
            if (connection.IsOpening)
                connecting.Add(connection);

            // Once the server has let a time-out pass, waiting for it again would only add up.
            if (connecting.Count == MaxConnectsAtOnce)
                AwaitConnects(connecting, cancellation);
        }

        if (connecting.Count < MaxConnectsAtOnce)
            AwaitConnects(connecting, cancellation);
        Stop(cancellation);
        FailIfNoneWasIntroduced();
    }

    /// <summary>Makes requests from <paramref name="startAt"/> to <paramref name="endAt"/>, and waits for their replies.</summary>
    public void Run(long startAt, long endAt, CancellationToken cancellation)
    {
        Begin(startAt, endAt);

        // Every connection gets to send, even if the slice is over before its turn.
        foreach (LoadConnection connection in Connections)
            OnReady(connection, Math.Min(Clock.Now, endAt - 1));
        RunWhile(() => Clock.Now < endAt && _busyAlive > 0, endAt, cancellation);
        Stop(cancellation);
    }

    protected override void OnReady(LoadConnection connection, long now)
    {
        if (!connection.Conversation.IsIntroduced && !TryIntroduce(connection))
            return;
        if (connection.Pace is not { } pace || !connection.IsStarted)
            return;

        // A reset leaves no port in TIME_WAIT.
        if (_workload.Handshakes != Handshakes.Once && connection is { State: ConnectionState.Open, Conversation.InFlight: 0 })
            Close(connection, reset: true);

        if (now < _sendUntil)
            pace.Notice(now);
        for (int sends = 0; sends < SendsPerTurn && CanSend(connection, now); sends++)
        {
            pace.WriteRequests(Output, now);
            Send(connection);
            if (connection.State == ConnectionState.Closed && !connection.HasFailed)
                Connect(connection, _server);
        }

        if (connection.State == ConnectionState.Open)
            WatchWrites(connection, !connection.Unsent.IsEmpty || CanSend(connection, now));
    }

    protected override bool IsStreaming(LoadConnection connection) => connection.Pace is not null && CanSend(connection, Clock.Now);

    protected override void OnFailed(LoadConnection connection, ErrorKind kind, string message)
    {
        connection.HasFailed = true;
        TimeUnanswered(connection);
        if (connection.Pace is not null)
            _busyAlive--;
        Tally.Fail(kind, message);
    }

    private static LoadConnection[] CreateConnections(Workload workload, IReadOnlyList<int> numbers)
    {
        var keys = new KeySpace(workload);
        return [.. numbers.Select((number, slot) =>
        {
            var conversation = Conversation.For(workload, keys, number);
            (int position, int sinceBusy) = Math.DivRem(number, workload.BusyEvery);
            bool isBusy = sinceBusy == 0 && position < workload.BusyConnections;
            return new LoadConnection(slot, number, conversation, isBusy ? Pace.For(conversation, workload, position) : null);
        })];
    }

    private void FailIfNoneWasIntroduced()
    {
        if (Connections.All(connection => !connection.Conversation.IsIntroduced) && Connections[0] is { HasFailed: false, Conversation.AwaitedStep: { } step })
            Fail(Connections[0], ErrorKind.TimedOut, $"{step} didn't get all that it expects within {_workload.TimeoutSeconds} s");
    }

    private bool TryIntroduce(LoadConnection connection)
    {
        if (connection.State != ConnectionState.Open || !connection.Unsent.IsEmpty)
            return false;

        connection.Conversation.WriteIntroduction(Output);
        if (Output.WrittenCount > 0)
            Send(connection);
        return connection.Conversation.IsIntroduced;
    }

    // On a schedule, a request that got no reply is the worst latency of all, and leaving it out would hide a freeze.
    private void TimeUnanswered(LoadConnection connection)
    {
        if (connection.Pace is not ScheduledPace pace)
            return;

        Tally.GiveUp(connection.Conversation.Unanswered, Clock.Now);
        pace.Finish(Clock.Now, Tally);
    }

    private bool CanSend(LoadConnection connection, long now) =>
        connection.Pace!.HasRequests && connection.Unsent.IsEmpty && !connection.HasFailed && connection.Conversation.IsIntroduced && now < _catchUpUntil;

    private void Begin(long startAt, long sendUntil)
    {
        Tally.StartedAt = startAt;
        _sendUntil = _catchUpUntil = sendUntil;
        _nextScheduled = 0;
        foreach (LoadConnection connection in Connections)
            connection.Pace?.Start(startAt);
    }

    private void RunWhile(Func<bool> condition, long wakeAt, CancellationToken cancellation)
    {
        while (condition() && !cancellation.IsCancellationRequested)
            Poll(Math.Min(wakeAt, SendScheduled()));
    }

    /// <summary>The connections fall due in turn, so only the next one need be looked at. Gives when that is.</summary>
    private long SendScheduled()
    {
        for (int sends = 0; sends < Math.Min(_schedule.Length, SendsPerTurn); sends++)
        {
            (LoadConnection connection, ScheduledPace pace) = _schedule[_nextScheduled];
            long now = Clock.Now;
            if (now >= _sendUntil)
                return long.MaxValue;
            if (pace.NextTurnAt > now)
                break;

            pace.TakeTurn();
            OnReady(connection, now);
            _nextScheduled = (_nextScheduled + 1) % _schedule.Length;
        }

        return _schedule.Length == 0 ? long.MaxValue : _schedule[_nextScheduled].Pace.NextTurnAt;
    }

    private void AwaitConnects(List<LoadConnection> connecting, CancellationToken cancellation)
    {
        long giveUpAt = Clock.Now + _timeout;
        RunWhile(IsPending, giveUpAt, cancellation);

        bool IsPending()
        {
            connecting.RemoveAll(connection => !connection.IsOpening);
            return connecting.Count > 0 && Clock.Now < giveUpAt;
        }
    }

    private void Stop(CancellationToken cancellation)
    {
        StoppedAt = _sendUntil = _catchUpUntil = Math.Min(_sendUntil, Clock.Now);
        if (_schedule.Length > 0)
            CatchUp();

        List<LoadConnection> waiting = [.. Connections];
        while (!cancellation.IsCancellationRequested && GiveUpAt(waiting) is { } giveUpAt && Clock.Now < giveUpAt)
            Poll(giveUpAt);

        foreach (LoadConnection connection in Connections.Where(connection => !connection.HasFailed))
        {
            if (connection.IsWaiting && !connection.IsUnserved && !cancellation.IsCancellationRequested)
                Fail(connection, ErrorKind.TimedOut, $"No reply within {_workload.TimeoutSeconds} s");
            else
                TimeUnanswered(connection);
        }
    }

    /// <summary>Requests that fell due in the last moments still go out, so that a server that keeps up misses none.</summary>
    private void CatchUp()
    {
        _catchUpUntil += 20 * Clock.Millisecond;
        foreach ((LoadConnection connection, ScheduledPace pace) in _schedule)
        {
            pace.Notice(StoppedAt - 1);
            OnReady(connection, Clock.Now);
        }
    }

    /// <summary>How long to wait for the last replies; null if none is owed.</summary>
    private long? GiveUpAt(List<LoadConnection> waiting)
    {
        waiting.RemoveAll(connection => !connection.IsWaiting);
        if (waiting.Count == 0)
            return null;

        bool onlyUnserved = Tally.Answered > 0 && waiting.TrueForAll(connection => connection.IsUnserved);
        return Math.Max(StoppedAt, Tally.LastAnsweredAt) + (onlyUnserved ? Math.Min(_timeout, PatienceWithUnserved) : _timeout);
    }
}
