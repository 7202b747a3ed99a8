using System.Net;

namespace TcpKv.Cli.Load;

/// <summary>A connection of a workload. An idle one has no pace.</summary>
internal sealed class LoadConnection(int slot, int number, Conversation conversation, Pace? pace) : Connection(slot, conversation)
{
    /// <summary>Its index among the connections of all threads.</summary>
    public int Number => number;

    public Pace? Pace => pace;

    public bool IsStarted { get; set; }

    /// <summary>Whether it has failed and stays out of the run. Connecting again would hide a fault of the server's in the averages.</summary>
    public bool HasFailed { get; set; }

    /// <summary>Whether it couldn't reach an HTTP server, and waits before it tries again.</summary>
    public bool IsBackingOff { get; set; }

    public bool IsWaiting => !HasFailed && (Conversation.InFlight > 0 || IsOpening);

    public bool IsOpening => State == ConnectionState.Connecting || (State == ConnectionState.Open && !Conversation.HasFinishedConnectSteps);

    public bool IsUnserved => IsWaiting && Conversation.Replies == 0;
}

/// <summary>One thread's share of a workload.</summary>
internal sealed class LoadLoop : ConnectionLoop<LoadConnection>
{
    /// <summary>A streaming connection writes this often before the others may.</summary>
    private const int SendsPerIteration = 16;

    private const int MaxConnectsAtOnce = 256;

    /// <summary>A model that serves only some of its clients never answers the rest, so they get no full time-out.</summary>
    private const long UnservedTimeout = 250 * Clock.Millisecond;

    /// <summary>Without a pause, the failures counted while a server is away would only measure how fast the client can connect.</summary>
    private const long RetryDelay = 50 * Clock.Millisecond;

    private readonly Workload _workload;
    private readonly SocketAddress _server;
    private readonly long _timeout;
    private readonly Arrivals? _arrivals;
    private readonly LoadConnection[] _busy;
    private readonly Queue<(LoadConnection Connection, long RetryAt)> _backingOff = new();
    private int _nextBusy;
    private int _busyAlive;
    private long _sendUntil;
    private long _catchUpUntil;

    public LoadLoop(Workload workload, IReadOnlyList<int> numbers, SocketAddress server, SocketSet sockets)
        : this(workload, numbers, server, sockets, ArrivalsOf(workload, numbers))
    {
    }

    private LoadLoop(Workload workload, IReadOnlyList<int> numbers, SocketAddress server, SocketSet sockets, Arrivals? arrivals)
        : base(CreateConnections(workload, numbers, arrivals), sockets)
    {
        _workload = workload;
        _server = server;
        _timeout = Clock.FromSeconds(workload.TimeoutSeconds);
        _arrivals = arrivals;
        _busy = [.. Connections.Where(connection => connection.Pace is not null)];
        _busyAlive = _busy.Length;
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
        FailIfNoneFinishedConnectSteps();
    }

    /// <summary>Makes requests from <paramref name="startAt"/> to <paramref name="endAt"/>, and waits for their replies.</summary>
    public void Run(long startAt, long endAt, CancellationToken cancellation)
    {
        // An HTTP server may have closed idle connections since the last slice, and a request sent on one would be lost.
        int pollsLeft = _workload.Http is null ? 0 : Connections.Length;
        while (pollsLeft > 0 && Poll(wakeAt: 0))
            pollsLeft--;
        Begin(startAt, endAt);

        // Every connection gets to send, even if the slice is over before it is reached.
        foreach (LoadConnection connection in Connections)
            OnReady(connection, Math.Min(Clock.Now, endAt - 1));
        RunWhile(() => Clock.Now < endAt && _busyAlive > 0, endAt, cancellation);
        Stop(cancellation);
    }

    protected override void OnReady(LoadConnection connection, long now)
    {
        if (!connection.Conversation.HasFinishedConnectSteps && !TryFinishConnectSteps(connection))
            return;
        if (connection.Pace is not { } pace || !connection.IsStarted)
            return;

        // A reset leaves no port in TIME_WAIT.
        if (_workload.Handshakes != Handshakes.Once && connection is { State: ConnectionState.Open, Conversation.InFlight: 0 })
            Close(connection, reset: true);

        if (now < _sendUntil)
            pace.Update(now);
        for (int sends = 0; sends < SendsPerIteration && CanSend(connection, now); sends++)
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
        RecordUnansweredLatency(connection);
        if (connection.Conversation is HttpConversation http && kind is ErrorKind.ConnectFailed or ErrorKind.ConnectionLost)
        {
            // An HTTP server may be restarting. The requests have failed, and the next one makes a new connection.
            Tally.Fail(kind, message, Math.Max(1, http.InFlight));
            http.AbandonRequests();

            // A schedule already spaces the attempts, and each request that falls due must be tried.
            connection.IsBackingOff = _arrivals is null;
            if (connection.IsBackingOff)
                _backingOff.Enqueue((connection, Clock.Now + RetryDelay));
            return;
        }

        connection.HasFailed = true;
        if (connection.Pace is not null)
            _busyAlive--;
        Tally.Fail(kind, message);
    }

    private static bool IsBusy(Workload workload, int number) => number % workload.BusyEvery == 0 && number / workload.BusyEvery < workload.BusyConnections;

    private static Arrivals? ArrivalsOf(Workload workload, IReadOnlyList<int> numbers) => workload.Rate is not { } rate ? null : new Arrivals(
        rate * numbers.Count(number => IsBusy(workload, number)) / workload.BusyConnections,
        Clock.FromSeconds(numbers[0] / workload.BusyEvery / rate),
        workload.ArrivesAtRandom ? new Random() : null);

    private static LoadConnection[] CreateConnections(Workload workload, IReadOnlyList<int> numbers, Arrivals? arrivals)
    {
        var keys = new KeySpace(workload);
        return [.. numbers.Select((number, slot) =>
        {
            var conversation = Conversation.For(workload, keys, number);
            Pace? pace = IsBusy(workload, number) ? Pace.For(conversation, workload, number / workload.BusyEvery, arrivals) : null;
            return new LoadConnection(slot, number, conversation, pace);
        })];
    }

    private void FailIfNoneFinishedConnectSteps()
    {
        if (Connections.All(connection => !connection.Conversation.HasFinishedConnectSteps) && Connections[0] is { HasFailed: false, Conversation.AwaitedStep: { } step })
            Fail(Connections[0], ErrorKind.TimedOut, $"{step} didn't get all that it expects within {_workload.TimeoutSeconds} s");
    }

    private bool TryFinishConnectSteps(LoadConnection connection)
    {
        if (connection.State != ConnectionState.Open || !connection.Unsent.IsEmpty)
            return false;

        connection.Conversation.WriteConnectSteps(Output);
        if (Output.WrittenCount > 0)
            Send(connection);
        return connection.Conversation.HasFinishedConnectSteps;
    }

    // On a schedule, a request that got no reply is the worst latency of all, and leaving it out would hide a freeze.
    private void RecordUnansweredLatency(LoadConnection connection)
    {
        if (_arrivals is not null)
            Tally.RecordUnanswered(connection.Conversation.Unanswered, Clock.Now);
    }

    private bool CanSend(LoadConnection connection, long now) =>
        connection.Pace!.HasRequests && connection.Unsent.IsEmpty && now < _catchUpUntil
        && connection is { IsStarted: true, HasFailed: false, IsBackingOff: false, Conversation.HasFinishedConnectSteps: true };

    private void Begin(long startAt, long sendUntil)
    {
        Tally.StartedAt = startAt;
        _sendUntil = _catchUpUntil = sendUntil;
        _arrivals?.Start(startAt);
    }

    private void RunWhile(Func<bool> condition, long wakeAt, CancellationToken cancellation)
    {
        while (condition() && !cancellation.IsCancellationRequested)
            Poll(Math.Min(wakeAt, _arrivals is null ? RetryConnections() : SendScheduled(_arrivals)));
    }

    /// <summary>Lets the connections that have backed off for long enough send again. Gives the time at which to call it again.</summary>
    private long RetryConnections()
    {
        while (_backingOff.TryPeek(out (LoadConnection Connection, long RetryAt) next))
        {
            if (Clock.Now < next.RetryAt)
                return next.RetryAt;

            _backingOff.Dequeue();
            next.Connection.IsBackingOff = false;
            OnReady(next.Connection, Clock.Now);
        }
        return long.MaxValue;
    }

    /// <summary>Gives requests that are due to the next connections with room, as a client's pool does. Gives the time at which to call it again.</summary>
    private long SendScheduled(Arrivals arrivals)
    {
        long now = Clock.Now;
        if (now >= _sendUntil)
            return long.MaxValue;

        arrivals.AdvanceTo(now);
        for (int tried = 0; tried < _busy.Length && arrivals.HasDue; tried++)
        {
            _nextBusy = (_nextBusy + 1) % _busy.Length;
            if (CanSend(_busy[_nextBusy], now))
                OnReady(_busy[_nextBusy], now);
        }
        if (!arrivals.HasDue)
            return arrivals.NextDueAt;

        // If no connection can send, the next reply ends the wait. But one whose connect was refused at once can send again,
        // and no event will say so.
        return CanSend(_busy[_nextBusy], now) ? now : long.MaxValue;
    }

    private void AwaitConnects(List<LoadConnection> connecting, CancellationToken cancellation)
    {
        long deadline = Clock.Now + _timeout;
        RunWhile(IsPending, deadline, cancellation);

        bool IsPending()
        {
            connecting.RemoveAll(connection => !connection.IsOpening);
            return connecting.Count > 0 && Clock.Now < deadline;
        }
    }

    private void Stop(CancellationToken cancellation)
    {
        StoppedAt = _sendUntil = _catchUpUntil = Math.Min(_sendUntil, Clock.Now);
        if (_arrivals is not null)
            CatchUp(_arrivals);

        List<LoadConnection> waiting = [.. Connections];
        while (!cancellation.IsCancellationRequested && ReplyDeadline(waiting) is { } deadline && Clock.Now < deadline)
            Poll(deadline);

        foreach (LoadConnection connection in Connections.Where(connection => !connection.HasFailed))
        {
            if (connection.IsWaiting && !connection.IsUnserved && !cancellation.IsCancellationRequested)
                Fail(connection, ErrorKind.TimedOut, $"No reply within {_workload.TimeoutSeconds} s");
            else
                RecordUnansweredLatency(connection);
        }
        _arrivals?.MissBacklog(Clock.Now, Tally);
    }

    /// <summary>Requests that fell due in the last moments still go out, so that a server that keeps up misses none.</summary>
    private void CatchUp(Arrivals arrivals)
    {
        _catchUpUntil += 20 * Clock.Millisecond;
        arrivals.AdvanceTo(StoppedAt - 1);
        foreach (LoadConnection connection in _busy)
            OnReady(connection, Clock.Now);
    }

    /// <summary>Gives the time until which to wait for the last replies, or null if none is owed.</summary>
    private long? ReplyDeadline(List<LoadConnection> waiting)
    {
        waiting.RemoveAll(connection => !connection.IsWaiting);
        if (waiting.Count == 0)
            return null;

        // A user's server may just be slow with a connection's first request.
        bool onlyUnserved = _workload is { Http: null, Script: null } && Tally.Answered > 0 && waiting.TrueForAll(connection => connection.IsUnserved);
        return Math.Max(StoppedAt, Tally.LastAnsweredAt) + (onlyUnserved ? Math.Min(_timeout, UnservedTimeout) : _timeout);
    }
}
