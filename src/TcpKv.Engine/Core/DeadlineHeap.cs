namespace TcpKv.Engine.Core;

/// <summary>
/// Connections by their next deadline. Each is in it at most once, and knows its index, so that a close can take it out.
/// Not thread-safe.
/// </summary>
internal sealed class DeadlineHeap
{
    public const int Absent = -1;

    private readonly List<(long Due, Connection Connection)> _entries = [];

    public long NextDue => _entries.Count == 0 ? ServerContext.Never : _entries[0].Due;

    /// <summary>Adds or moves the connection; <see cref="ServerContext.Never"/> removes it.</summary>
    public void Set(Connection connection, long due)
    {
        if (connection.HeapIndex != Absent) RemoveAt(connection.HeapIndex);
        if (due == ServerContext.Never) return;

        _entries.Add(default);
        Settle((due, connection), _entries.Count - 1);
    }

    public Connection? TakeDue(long now)
    {
        if (NextDue > now) return null;

        Connection connection = _entries[0].Connection;
        RemoveAt(0);
        return connection;
    }

    private void RemoveAt(int index)
    {
        _entries[index].Connection.HeapIndex = Absent;
        var last = _entries[^1];
        _entries.RemoveAt(_entries.Count - 1);
        if (index < _entries.Count) Settle(last, index);
    }

    private void Settle((long Due, Connection Connection) entry, int hole)
    {
        for (int parent; hole > 0 && _entries[parent = (hole - 1) / 2].Due > entry.Due; hole = parent)
            Store(_entries[parent], hole);

        for (int child; (child = 2 * hole + 1) < _entries.Count; hole = child)
        {
            if (child + 1 < _entries.Count && _entries[child + 1].Due < _entries[child].Due) child++;
            if (_entries[child].Due >= entry.Due) break;
            Store(_entries[child], hole);
        }
        Store(entry, hole);
    }

    private void Store((long Due, Connection Connection) entry, int index)
    {
        _entries[index] = entry;
        entry.Connection.HeapIndex = index;
    }
}
