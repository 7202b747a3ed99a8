using System.Diagnostics;
using System.Diagnostics.CodeAnalysis;
using System.Net;
using TcpKv.Engine.Core;

namespace TcpKv.Engine;

/// <summary>
/// Reaches one connection from any thread, as a chat, a subscription or a disk writer must.
/// No member blocks, and none does anything once the connection has gone.
/// </summary>
[SuppressMessage("Design", "CA1001", Justification = "A token source with no timer holds nothing to free.")]
public sealed class ConnectionHandle
{
    private readonly Lock _gate = new();
    private readonly Connection _connection;
    private PushQueue _pushes;
    private CancellationTokenSource? _closed;
    private List<ConnectionGroup>? _groups;
    private volatile Commands _pending;
    private volatile Phase _phase;

    internal ConnectionHandle(Connection connection)
    {
        _connection = connection;
        _pushes = new PushQueue(connection.Server.Budget, connection.Listener.Options.MaxPushBytes);
        _phase = connection.State switch
        {
            < ConnectionState.Flushing => Phase.Attached,
            ConnectionState.Closed => Phase.Gone,
            _ => Phase.Detached,
        };
        Id = connection.Server.NextConnectionId();
        RemoteEndPoint = connection.RemoteEndPoint;
        LocalEndPoint = connection.Stage?.Proxy?.Destination ?? connection.LocalEndPoint;
        ProxyFields = connection.Stage?.Proxy?.Fields ?? [];
        Tls = connection.Stage?.Tls;
    }

    private enum Phase : byte
    {
        Attached,

        /// <summary>The last output is leaving, and no more is taken.</summary>
        Detached,
        Gone,
    }

    /// <summary>A number that no other connection of this server has. The log gives it when a handler fails.</summary>
    public long Id { get; }

    /// <summary>The client's address, as a trusted proxy gave it. Null on a Unix socket, or if the system no longer knew it.</summary>
    public IPEndPoint? RemoteEndPoint { get; }

    /// <summary>The address that the client connected to, as a trusted proxy gave it. Null on a Unix socket.</summary>
    public IPEndPoint? LocalEndPoint { get; }

    /// <summary>The extra fields of a trusted proxy's version 2 header, without padding: as many as fit in 32 fields and 4 KiB.</summary>
    public IReadOnlyList<ProxyField> ProxyFields { get; }

    /// <summary>What the TLS handshake settled, and who the client is. Null while the connection is in plain text.</summary>
    public TlsInfo? Tls { get; internal set; }

    /// <summary>
    /// The bytes read from the socket, with those of TLS. A connection is counted only from when its handle is first
    /// asked for. That is its start, for a <see cref="Session"/>, in a port's group, or if <c>OnConnect</c> asks.
    /// </summary>
    public long BytesReceived { get; internal set; }

    /// <summary>The bytes given to the socket, counted like <see cref="BytesReceived"/>.</summary>
    public long BytesSent { get; internal set; }

    /// <summary>Whether the connection has closed, or is past taking more output.</summary>
    public bool IsClosed => _phase != Phase.Attached;

    /// <summary>
    /// Cancelled once the connection has gone, with callbacks on the thread pool. A peer that has only sent its FIN
    /// hasn't gone: it may be waiting for its replies.
    /// </summary>
    public CancellationToken Closed
    {
        get
        {
            lock (_gate) return _closed is null && _phase == Phase.Gone ? new CancellationToken(canceled: true) : (_closed ??= new()).Token;
        }
    }

    // These are kept here so that a connection which needs none of them stays small.
    internal Timeouts? OwnTimeouts { get; set; }

    internal bool IsTraced { get; set; }

    internal Activity? Activity { get; set; }

    /// <summary>Ends once the callbacks of <see cref="Closed"/> have run.</summary>
    internal Task? ClosedCallbacks { get; private set; }

    internal Commands Pending => _pending;

    internal bool IsAborting => (_pending & (Commands.Abort | Commands.Overflow)) != 0;

    internal long HeldBytes => _pushes.CountedBytes;

    internal int MaxPushBytes => _pushes.MaxBytes;

    /// <summary>
    /// Sends a copy of <paramref name="bytes"/> in one piece, between the handler's own writes. A peer that falls
    /// <see cref="ListenerOptions.MaxPushBytes"/> behind is disconnected, so it never sees a stream with a gap.
    /// While <see cref="TcpServerOptions.MaxBufferMb"/> is used up, 128 KiB behind is enough for that.
    /// </summary>
    /// <returns>False if the connection is closing, or was just found too slow.</returns>
    public bool TrySend(ReadOnlySpan<byte> bytes)
    {
        bool isTaken = TryQueue(bytes, out IWakeable? sleeper);
        sleeper?.Wake();
        return isTaken;
    }

    /// <summary>
    /// Like <see cref="Outbox.HeldBytes"/>, for memory that comes to be kept for this connection while no call to its handler runs.
    /// </summary>
    /// <param name="change">The bytes that are now kept besides, or, if negative, no longer.</param>
    public void AddHeldBytes(long change)
    {
        lock (_gate)
        {
            if (IsClosed) return;

            _pushes.AddHeldBytes(change);
        }
        _connection.Schedule();
    }

    /// <summary>Has <see cref="FrameHandler.OnWake"/> called soon.</summary>
    public void Wake() => Post(Commands.Wake);

    /// <summary>Closes in order, after what has been sent so far.</summary>
    public void Close() => Post(Commands.Close);

    /// <summary>Resets the connection, without waiting for replies or for the peer, and drops whatever is unsent.</summary>
    public void Abort() => Post(Commands.Abort);

    /// <summary>Does what <see cref="TrySend"/> does, but leaves the waking of a sleeping loop to the caller.</summary>
    internal bool TryQueue(ReadOnlySpan<byte> bytes, out IWakeable? sleeper)
    {
        bool fits;
        sleeper = null;
        lock (_gate)
        {
            if (IsClosed || (_pending & (Commands.Overflow | Commands.Close | Commands.Abort)) != 0) return false;

            fits = _pushes.TryAdd(bytes);
            _pending |= fits ? Commands.Send : Commands.Overflow;
        }
        _connection.NotePush();
        sleeper = _connection.ScheduleWithoutWake();
        return fits;
    }

    /// <summary>Like <see cref="Wake"/>, but even while the output is full.</summary>
    internal void Resume() => _connection.Wake();

    internal void DropAsTooSlow() => Post(Commands.Overflow);

    /// <summary>Returns which of the given commands were waiting, and clears them.</summary>
    internal Commands Take(Commands commands)
    {
        lock (_gate)
        {
            commands &= _pending;
            _pending &= ~commands;
            return commands;
        }
    }

    internal void MovePushedBytesTo(ref Output output, bool overtakes)
    {
        lock (_gate)
        {
            output.Push(_pushes.Span, overtakes, _connection.Pool);
            _pushes.DropBytes();
            _pending &= ~Commands.Send;
        }
    }

    /// <summary>Refuses output from now on.</summary>
    internal void Detach()
    {
        lock (_gate) _phase = Phase.Detached;
    }

    internal void DropHeldBytes()
    {
        lock (_gate) _pushes.DropAll();
    }

    /// <summary>Arranges for the group to hear of the close. Returns false if the connection has closed already.</summary>
    internal bool TryJoin(ConnectionGroup group)
    {
        lock (_gate)
        {
            if (!IsClosed) (_groups ??= []).Add(group);
            return !IsClosed;
        }
    }

    internal void Leave(ConnectionGroup group)
    {
        lock (_gate) _groups?.Remove(group);
    }

    internal void AnnounceClose()
    {
        List<ConnectionGroup>? groups;
        lock (_gate)
        {
            _phase = Phase.Gone;
            groups = _groups;
            _groups = null;
        }
        groups?.ForEach(group => group.Remove(this));
        ClosedCallbacks = _closed?.CancelAsync();
        ClosedCallbacks?.ContinueWith(ReportFailedCallback, CancellationToken.None, TaskContinuationOptions.OnlyOnFaulted, TaskScheduler.Default);
    }

    private void ReportFailedCallback(Task cancelled) =>
        _connection.Server.Log.HandlerFailed(_connection.Listener.Options.Name, this, cancelled.Exception!);

    private void Post(Commands command)
    {
        lock (_gate) _pending |= command;
        if (_phase != Phase.Gone) _connection.Schedule();
    }
}
