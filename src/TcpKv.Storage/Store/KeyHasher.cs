using System.IO.Hashing;
using System.Numerics;

namespace TcpKv.Storage.Store;

/// <summary>Hashes keys with a secret seed, so that a client can't choose keys that collide.</summary>
/// <remarks>
/// From the top, a hash is: the shard (8 bits), the path through its directory (24), 8 spare bits,
/// the bucket in the segment (16) and the tag (8).
/// </remarks>
internal readonly struct KeyHasher(int shardCount)
{
    public const int MaxShards = 256;
    public const int ShardShift = 56;
    public const int PathBits = 24;

    // A new Random is seeded from the system's entropy. RandomNumberGenerator would load OpenSSL, which slim images lack.
    private readonly long _seed = new Random().NextInt64();
    private readonly int _unusedShardBits = BitOperations.Log2((uint)(MaxShards / shardCount));

    public static int ShardOf(ulong hash) => (int)(hash >> ShardShift);

    public static uint PathOf(ulong hash) => (uint)(hash >> (ShardShift - PathBits)) & ((1 << PathBits) - 1);

    public ulong Hash(ReadOnlySpan<byte> key) => XxHash3.HashToUInt64(key, _seed) >> _unusedShardBits;
}
