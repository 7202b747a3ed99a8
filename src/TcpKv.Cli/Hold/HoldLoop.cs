using System.Net;
using System.Net.Sockets;
using System.Security.Cryptography;
using System.Text;
using TcpKv.Cli.Load;
using TcpKv.Client;

namespace TcpKv.Cli.Hold;

/// <summary>Opens connections, keeps them, and gives each its operations. It runs on the thread that calls it.</summary>
internal sealed class HoldLoop : ConnectionLoop<HeldConnection>
{
    /// <summary>Operations that fall due within this time go out together: a wake-up for each would cost more than they do.</summary>
    private const long SendInterval = Clock.Millisecond;

    /// <summary>Operations that are still unsent this long after the end of a hold are missed.</summary>
    private const long SendGracePeriod = 250 * Clock.Millisecond;

    private const long SweepInterval = 250 * Clock.Millisecond;
    private const int MaxOpeningPerServer = 512;
    private const int MaxInFlight = 64;
    private const int ConnectsPerIteration = 64;
    private const int OperationsPerIteration = 256;

    private readonly HoldSettings _settings;
    private readonly HeldServer[] _servers;
    private readonly double _operationInterval;
    private readonly long _startedAt = Clock.Now;
    private List<ErrorCount> _earlierErrors = [];
    private long _nextOperation;
    private long _sendUntil = long.MaxValue;
    private long _nextConnectAt;
    private long _nextSweepAt;
    private int _nextServer;
    private int _established;
    private int _failed;
    private long _drops;
    private long _retries;
    private bool _isStorm;

    private HoldLoop(HoldSettings settings, HeldServer[] servers, HeldConnection[] connections)
        : base(connections, CreateSockets(settings, servers, connections))
    {
        _settings = settings;
        _servers = servers;
        _operationInterval = Clock.Second / (settings.Rate ?? connections.Length);
    }

    /// <summary>Called on the loop's thread after each iteration.</summary>
    public Action? AfterIteration { get; set; }

    public bool IsComplete => _established == Connections.Length;

    private long NextDueAt => _startedAt + (long)(_nextOperation * _operationInterval);

    /// <exception cref="CliException">A flag is wrong, or a limit of this system is too low.</exception>
    public static HoldLoop Create(HoldSettings settings)
    {
        var (addresses, shards) = settings.ParseServers();
        IPAddress[] sources = settings.ParseSources();
        SystemLimits limits = SystemLimits.Current;
        limits.RequireFiles(settings.Connections);

        HeldServer[] servers = [.. addresses.Select(address => new HeldServer(address, sources.FirstOrDefault()?.AddressFamily ?? AddressFamily.Unspecified))];
        string run = RandomNumberGenerator.GetHexString(12, lowercase: true);
        var connections = new HeldConnection[settings.Connections];
        for (int slot = 0; slot < connections.Length; slot++)
        {
            byte[] key = Encoding.ASCII.GetBytes($"hold:{run}:{slot}");
            HeldServer server = servers[shards.IndexOf(key)];
            IPAddress? source = sources.Length == 0 ? null : sources[server.Waiting.Count % sources.Length];
            server.Waiting.Enqueue(connections[slot] = new HeldConnection(slot, new HoldConversation(key), server, source));
        }

        limits.RequirePorts(servers.Max(server => server.Waiting.Count), sources.Length);
        return new HoldLoop(settings, servers, connections);
    }

    /// <summary>Runs until every connection is established, or none has been for the connect time-out.</summary>
    public HoldResult Establish(CancellationToken cancellation)
    {
        StartPhase();
        AwaitConnections(cancellation);
        return Snapshot();
    }

    /// <summary>Drops every connection at once, and makes them all again as fast as it can.</summary>
    public HoldResult Storm(CancellationToken cancellation)
    {
        StartPhase();
        foreach (HeldConnection connection in Connections.Where(connection => connection.IsEstablished))
        {
            Close(connection, reset: true);
            Release(connection, serverMayHaveRestarted: false);
            connection.Target.Waiting.Enqueue(connection);
        }

        _isStorm = true;
        AwaitConnections(cancellation);
        _isStorm = false;
        return Snapshot();
    }

    /// <summary>Holds the connections for a time, or until cancelled, and waits for the last replies.</summary>
    public HoldResult Hold(double? seconds, CancellationToken cancellation)
    {
        StartPhase();
        _sendUntil = seconds is null ? long.MaxValue : Tally.StartedAt + Clock.FromSeconds(seconds.Value);
        RunWhile(() => (Clock.Now < _sendUntil || NextDueAt < _sendUntil) && _failed < Connections.Length, cancellation);

        // A server that restarted just now gets the same time to come back as it had to start.
        AwaitConnections(cancellation);
        RunWhile(() => Array.Exists(Connections, connection => connection.IsEstablished && connection.Conversation.InFlight > 0), cancellation);
        HoldResult result = Snapshot();
        _sendUntil = long.MaxValue;
        return result;
    }

    public void RunWhile(Func<bool> condition, CancellationToken cancellation)
    {
        while (condition() && !cancellation.IsCancellationRequested)
        {
            long wakeAt = Math.Min(OpenConnections(), SendOperations());
            Poll(Math.Min(wakeAt, _sendUntil > Clock.Now ? _sendUntil : long.MaxValue));
            if (Clock.Now >= _nextSweepAt)
                FailTimedOutConnections();
            AfterIteration?.Invoke();
        }
    }

    public HoldResult Snapshot() => new()
    {
        Connections = Connections.Length,
        Established = _established,
        Seconds = Clock.ToSeconds(Clock.Now - Tally.StartedAt),
        Operations = Tally.Answered,
        Missed = Tally.Missed,
        Latency = Tally.Latency,
        Drops = _drops,
        Retries = _retries,
        ConnectProblem = Array.Find(_servers, server => server.Waiting.Count + server.Opening > 0) is { } behind
            ? $"{behind.Name}: {behind.LastError ?? "Still connecting"}"
            : null,
        Errors = ErrorCount.Merge([.. _earlierErrors, .. Tally.Errors]),
    };

    protected override void OnReady(HeldConnection connection, long now)
    {
        if (connection.Conversation.Replies == connection.RepliesSeen)
        {
            if (!connection.IsEstablished && connection.Conversation.InFlight == 0)
                SendOperation(connection, now, now);
            return;
        }

        connection.RepliesSeen = connection.Conversation.Replies;
        connection.WaitingSince = now;
        if (!connection.IsEstablished)
        {
            connection.IsEstablished = true;
            connection.Target.Opening--;
            _established++;
        }
    }

    protected override void OnFailed(HeldConnection connection, ErrorKind kind, string message)
    {
        bool wasEstablished = connection.IsEstablished;
        Release(connection, serverMayHaveRestarted: wasEstablished);
        if (kind == ErrorKind.WrongReply || (wasEstablished && !_settings.Reconnect))
        {
            Tally.Fail(kind, $"{connection.Target.Name}: {message}");
            _failed++;
            return;
        }

        if (wasEstablished)
            _drops++;
        else
            _retries++;
        connection.Target.BackOff(message, Clock.Now);
        connection.Target.Waiting.Enqueue(connection);
    }

    private void Release(HeldConnection connection, bool serverMayHaveRestarted)
    {
        if (connection.IsEstablished)
            _established--;
        else
            connection.Target.Opening--;
        connection.IsEstablished = false;
        connection.RepliesSeen = connection.Conversation.Replies;
        connection.Operations.Abandon(serverMayHaveRestarted);
    }

    private void StartPhase()
    {
        _earlierErrors = ErrorCount.Merge([.. _earlierErrors, .. Tally.Errors]);
        Tally = new Tally();

        // Operations that were overdue in the last phase are dropped, so that they don't count as this phase's latency.
        _nextOperation = Math.Max(_nextOperation, (long)((Tally.StartedAt - _startedAt) / _operationInterval));
    }

    private void AwaitConnections(CancellationToken cancellation)
    {
        long timeout = Clock.FromSeconds(_settings.ConnectTimeoutSeconds);
        long progressAt = Clock.Now;
        int most = _established;
        RunWhile(IsUnderWay, cancellation);

        // Only a new high is progress, or a server that drops as many as it takes would be waited for without end.
        bool IsUnderWay()
        {
            if (_established > most)
                (most, progressAt) = (_established, Clock.Now);
            return _established + _failed < Connections.Length && Clock.Now - progressAt < timeout;
        }
    }

    /// <summary>Opens the connections that are due, and gives the time at which to call it again.</summary>
    private long OpenConnections()
    {
        if (_established + _failed == Connections.Length)
            return long.MaxValue;

        // Time in which nothing could be opened is not made up for with a burst.
        long now = Clock.Now;
        _nextConnectAt = Math.Max(_nextConnectAt, now - (10 * SendInterval));
        for (int opened = 0; opened < ConnectsPerIteration; opened++)
        {
            if ((!_isStorm && _nextConnectAt > now) || !TryOpenOne(now))
                return Math.Max(_nextConnectAt, now + SendInterval);
            _nextConnectAt += _isStorm ? 0 : Clock.FromSeconds(1 / _settings.ConnectRate);
        }

        return now;
    }

    private static SocketSet CreateSockets(HoldSettings settings, HeldServer[] servers, HeldConnection[] connections)
    {
        if (settings.ReadTls()?.ToClientOptions() is not { } tls)
            return SocketSet.Create(connections.Length);

        var handshakes = servers.ToDictionary(server => server, server => new TlsHandshake(tls, server.Name.Host));
        return new TlsSocketSet(SocketSet.Create(connections.Length), connections.Length, slot => handshakes[connections[slot].Target]);
    }

    private bool TryOpenOne(long now)
    {
        for (int tried = 0; tried < _servers.Length; tried++)
        {
            HeldServer server = _servers[_nextServer = (_nextServer + 1) % _servers.Length];
            if (server.Waiting.Count == 0 || (server.Opening >= MaxOpeningPerServer && !_isStorm) || server.GetAddress(now) is not { } address)
                continue;

            HeldConnection connection = server.Waiting.Dequeue();
            connection.WaitingSince = now;
            server.Opening++;
            Connect(connection, address, connection.Source);
            return true;
        }

        return false;
    }

    /// <summary>Sends the operations that are due, to the connections in turn, and gives the time at which to call it again.</summary>
    private long SendOperations()
    {
        long now = Clock.Now;
        for (int done = 0; done < OperationsPerIteration; done++)
        {
            long dueAt = NextDueAt;
            if (dueAt >= _sendUntil)
                return long.MaxValue;
            if (dueAt > now)
                return Math.Max(dueAt, now + SendInterval);

            HeldConnection connection = Connections[_nextOperation++ % Connections.Length];
            if (!connection.IsEstablished)
                continue;

            if (now - _sendUntil < SendGracePeriod && connection.Conversation.InFlight < MaxInFlight && connection.Unsent.IsEmpty)
                SendOperation(connection, dueAt, now);
            else
                Tally.Miss(dueAt, now, 1);
        }

        return now;
    }

    private void SendOperation(HeldConnection connection, long dueAt, long now)
    {
        if (connection.Conversation.InFlight == 0)
            connection.WaitingSince = now;
        connection.Conversation.WriteRequests(Output, 1, dueAt);
        Send(connection);
    }

    private void FailTimedOutConnections()
    {
        long now = Clock.Now;
        long cutOff = now - Clock.FromSeconds(_settings.TimeoutSeconds);
        _nextSweepAt = now + SweepInterval;
        foreach (HeldConnection connection in Connections)
        {
            if (connection.WaitingSince < cutOff && (connection.State == ConnectionState.Connecting || connection.Conversation.InFlight > 0))
                Fail(connection, ErrorKind.TimedOut, $"No reply within {_settings.TimeoutSeconds} s");
        }
    }
}
