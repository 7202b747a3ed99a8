using System.Runtime.InteropServices;
using System.Text;
using TcpKv.Storage.Store;

namespace TcpKv.Services.Heartbeat;

/// <summary>When each device was last seen, in a store of its own. Any thread may call any method.</summary>
internal sealed class DeviceTable(int maxDevices, TimeSpan offlineAfter, TimeProvider time)
{
    public const int MaxIdBytes = 128;

    // This is more than the longest id takes with its share of the index, so the table reaches MaxDevices before its store is full.
    // The spare room costs nothing, because the store touches only the memory that it uses.
    public const long MaxBytesPerDevice = 256;

    private const long MinBytes = 2 << 20;

    // A step of a scan takes some tens of microseconds.
    private const int StepsPerBatch = 32;

    private readonly KeyValueStore _store = new(MinBytes + (maxDevices * MaxBytesPerDevice));

    // Taken only to add or forget a device, which keeps the count exact. A known device's heartbeat never waits for it.
    private readonly Lock _membership = new();
    private int _count;

    public static bool IsValidId(ReadOnlySpan<byte> id) => id.Length is > 0 and <= MaxIdBytes && !id.ContainsAnyExceptInRange((byte)'!', (byte)'~');

    /// <summary>Notes that a device was seen just now. Returns false if it is new and the table is full.</summary>
    public bool TryRecord(ReadOnlySpan<byte> id)
    {
        var last = new LastHeartbeat(time.GetUtcNow().UtcTicks, time.GetTimestamp());
        ReadOnlySpan<byte> value = MemoryMarshal.AsBytes(new ReadOnlySpan<LastHeartbeat>(in last));
        ulong hash = _store.Hash(id);
        return _store.TryWriteInPlace(hash, id, value) || TryAdd(hash, id, value);
    }

    public void Prefetch(ReadOnlySpan<byte> id, int pass) => _store.Prefetch(id, pass);

    public Device? Find(ReadOnlySpan<byte> id)
    {
        LastHeartbeat last = default;
        return _store.Read(id, MemoryMarshal.AsBytes(new Span<LastHeartbeat>(ref last))) == KeyValueStore.Missing
            ? null
            : Describe(id, last, time.GetTimestamp());
    }

    /// <summary>Returns whether the device was known.</summary>
    public bool Forget(ReadOnlySpan<byte> id)
    {
        lock (_membership)
        {
            bool wasKnown = _store.Delete(id);
            _count -= wasKnown ? 1 : 0;
            return wasKnown;
        }
    }

    /// <summary>Walks the whole table, which spares each heartbeat the upkeep of counters that all cores would share.</summary>
    public (long Online, long Offline) CountByStatus()
    {
        long now = time.GetTimestamp();
        long online = 0;
        long all = 0;
        var batch = new EntryBatch();
        for (ulong? position = 0; position is { } from;)
        {
            position = _store.Scan(from, batch);
            all += batch.Count;
            for (int i = 0; i < batch.Count; i++)
                online += IsOnline(LastHeartbeatAt(batch, i), now) ? 1 : 0;
        }

        return (online, all - online);
    }

    /// <summary>
    /// Lists up to <paramref name="limit"/> devices, in order of hash. A device that is there from the first page to
    /// the last is on exactly one of them, however the table changes meanwhile.
    /// </summary>
    /// <param name="online">The status to list, or null for both.</param>
    /// <param name="start">0, or the <see cref="DevicePage.Next"/> of the page before.</param>
    /// <param name="limit">At least 1.</param>
    /// <param name="cancellationToken">Ends a long search for a status that few devices have.</param>
    public async Task<DevicePage> ListAsync(bool? online, ulong start, int limit, CancellationToken cancellationToken)
    {
        List<(ulong Hash, Device Device)> found = [];
        var batch = new EntryBatch();
        ulong? position = start;
        for (int step = 1; position is { } from && found.Count <= limit; step++)
        {
            position = _store.Scan(from, batch);
            AddMatches(batch, online, found);
            if (step % StepsPerBatch == 0)
            {
                // Some models serve heartbeats from the same thread pool.
                await Task.Yield();
                cancellationToken.ThrowIfCancellationRequested();
            }
        }

        found.Sort((left, right) => left.Hash.CompareTo(right.Hash));
        return new DevicePage([.. found.Take(limit).Select(match => match.Device)], found.Count > limit ? found[limit].Hash : null);
    }

    private static LastHeartbeat LastHeartbeatAt(EntryBatch batch, int index) => MemoryMarshal.Read<LastHeartbeat>(batch.ValueAt(index));

    private bool TryAdd(ulong hash, ReadOnlySpan<byte> id, ReadOnlySpan<byte> value)
    {
        lock (_membership)
        {
            if (_store.TryWriteInPlace(hash, id, value))
                return true;
            if (_count == maxDevices || !_store.TryWrite(hash, id, value))
                return false;

            _count++;
            return true;
        }
    }

    private void AddMatches(EntryBatch batch, bool? online, List<(ulong, Device)> found)
    {
        long now = time.GetTimestamp();
        for (int i = 0; i < batch.Count; i++)
        {
            LastHeartbeat last = LastHeartbeatAt(batch, i);
            if (online is null || IsOnline(last, now) == online)
                found.Add((_store.Hash(batch.KeyAt(i)), Describe(batch.KeyAt(i), last, now)));
        }
    }

    private Device Describe(ReadOnlySpan<byte> id, LastHeartbeat last, long now) =>
        new(Encoding.ASCII.GetString(id), new DateTime(last.UtcTicks, DateTimeKind.Utc), IsOnline(last, now));

    private bool IsOnline(LastHeartbeat last, long now) => time.GetElapsedTime(last.Timestamp, now) < offlineAfter;

    /// <summary>The wall clock is only for showing. The status follows the monotonic one, which nobody can set.</summary>
    private readonly record struct LastHeartbeat(long UtcTicks, long Timestamp);
}
