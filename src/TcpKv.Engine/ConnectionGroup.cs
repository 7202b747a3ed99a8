using System.Collections;
using System.Diagnostics.CodeAnalysis;
using TcpKv.Engine.Core;

namespace TcpKv.Engine;

/// <summary>A set of open connections, such as a room or a topic's subscribers. Any thread may use it.</summary>
[SuppressMessage("Naming", "CA1710", Justification = "It is used to send to its members more than to list them.")]
public sealed class ConnectionGroup : IReadOnlyCollection<ConnectionHandle>
{
    private readonly Lock _gate = new();
    private readonly HashSet<ConnectionHandle> _members = [];
    private ConnectionHandle[]? _snapshot;

    /// <summary>How many connections are in the group.</summary>
    public int Count
    {
        get
        {
            lock (_gate) return _members.Count;
        }
    }

    /// <summary>Adds a connection, which leaves by itself when it closes.</summary>
    /// <returns>False if it was in the group already, or has closed.</returns>
    public bool Add(ConnectionHandle connection)
    {
        ArgumentNullException.ThrowIfNull(connection);
        lock (_gate)
        {
            if (_members.Contains(connection) || !connection.TryJoin(this)) return false;

            _snapshot = null;
            return _members.Add(connection);
        }
    }

    /// <summary>Takes a connection out.</summary>
    /// <returns>False if it wasn't in the group.</returns>
    public bool Remove(ConnectionHandle connection)
    {
        ArgumentNullException.ThrowIfNull(connection);
        lock (_gate)
        {
            if (!_members.Remove(connection)) return false;

            _snapshot = null;
            connection.Leave(this);
            return true;
        }
    }

    /// <summary>Does what <see cref="ConnectionHandle.TrySend"/> does, for every member, and wakes each loop once.</summary>
    /// <param name="bytes">The message, with its framing.</param>
    /// <param name="except">A member to leave out, such as the speaker.</param>
    /// <returns>How many members took it.</returns>
    public int Broadcast(ReadOnlySpan<byte> bytes, ConnectionHandle? except = null)
    {
        int reached = 0;
        List<IWakeable>? sleepers = null;
        foreach (ConnectionHandle member in Snapshot())
        {
            if (member == except) continue;

            if (member.TryQueue(bytes, out IWakeable? sleeper)) reached++;
            if (sleeper is not null && !(sleepers ??= []).Contains(sleeper)) sleepers.Add(sleeper);
        }
        sleepers?.ForEach(sleeper => sleeper.Wake());
        return reached;
    }

    /// <summary>Lists the members as they are now. Later changes don't disturb the listing.</summary>
    public IEnumerator<ConnectionHandle> GetEnumerator() => Snapshot().AsEnumerable().GetEnumerator();

    IEnumerator IEnumerable.GetEnumerator() => GetEnumerator();

    private ConnectionHandle[] Snapshot()
    {
        lock (_gate) return _snapshot ??= [.. _members];
    }
}
