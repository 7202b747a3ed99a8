using System.Runtime.InteropServices;
using TcpKv.Engine;

namespace Redis;

/// <summary>The keys and values, shared by every connection. Like Redis with no maxmemory, it is bounded only by the machine.</summary>
internal sealed class Database
{
    private const int Shards = 64;

    private static readonly EntryComparer Comparer = new();

    // A lookup's cost is its cache misses, so a key and its value share one array: key length, key, value.
    private readonly HashSet<byte[]>.AlternateLookup<Key>[] _shards =
        [.. Enumerable.Range(0, Shards).Select(_ => new HashSet<byte[]>(Comparer).GetAlternateLookup<Key>())];

    /// <summary>Writes the reply under the lock, since <see cref="Set"/> overwrites in place.</summary>
    public void Get(ReadOnlySpan<byte> name, ref Outbox outbox)
    {
        var key = new Key(name);
        var shard = ShardOf(key);
        lock (shard.Set)
        {
            if (shard.TryGetValue(key, out byte[]? entry)) Resp.WriteBulk(ValueOf(entry), ref outbox);
            else outbox.Write("$-1\r\n"u8);
        }
    }

    public void Set(ReadOnlySpan<byte> name, ReadOnlySpan<byte> value)
    {
        var key = new Key(name);
        var shard = ShardOf(key);
        lock (shard.Set)
        {
            if (shard.TryGetValue(key, out byte[]? entry) && ValueOf(entry).Length == value.Length)
            {
                value.CopyTo(ValueOf(entry));
                return;
            }

            shard.Remove(key);
            shard.Set.Add(NewEntry(name, value));
        }
    }

    public bool Delete(ReadOnlySpan<byte> name)
    {
        var key = new Key(name);
        var shard = ShardOf(key);
        lock (shard.Set) return shard.Remove(key);
    }

    private HashSet<byte[]>.AlternateLookup<Key> ShardOf(Key key) => _shards[(uint)key.Hash % Shards];

    private static byte[] NewEntry(ReadOnlySpan<byte> name, ReadOnlySpan<byte> value) => [.. BitConverter.GetBytes(name.Length), .. name, .. value];

    private static Span<byte> NameOf(byte[] entry) => entry.AsSpan(sizeof(int), MemoryMarshal.Read<int>(entry));

    private static Span<byte> ValueOf(byte[] entry) => entry.AsSpan(sizeof(int) + NameOf(entry).Length);

    private readonly ref struct Key
    {
        public Key(ReadOnlySpan<byte> name)
        {
            var hash = new HashCode();
            hash.AddBytes(name);
            Hash = hash.ToHashCode();
            Name = name;
        }

        public ReadOnlySpan<byte> Name { get; }

        public int Hash { get; }
    }

    private sealed class EntryComparer : IEqualityComparer<byte[]>, IAlternateEqualityComparer<Key, byte[]>
    {
        public bool Equals(byte[]? x, byte[]? y) => NameOf(x!).SequenceEqual(NameOf(y!));

        public bool Equals(Key alternate, byte[] other) => alternate.Name.SequenceEqual(NameOf(other));

        public int GetHashCode(byte[] entry) => new Key(NameOf(entry)).Hash;

        public int GetHashCode(Key alternate) => alternate.Hash;

        public byte[] Create(Key alternate) => NewEntry(alternate.Name, []);
    }
}
