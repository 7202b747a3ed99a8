using System.Runtime.InteropServices;
using BenchmarkDotNet.Attributes;
using TcpKv.Storage.Store;

namespace TcpKv.Benchmarks;

/// <summary>One operation on a random key, from one thread. With a million keys nearly every one misses the cache.</summary>
public class StoreAccess
{
    private const int Batch = 32;
    private const long StoreBytes = 1L << 30;

    private readonly byte[] _value = new byte[64];
    private readonly Random _random = new(1);
    private readonly long[] _keys = new long[Batch];
    private KeyValueStore _store = null!;

    [Params(1_000, 1_000_000)]
    public int Keys { get; set; }

    [GlobalSetup]
    public void Fill()
    {
        _store = new KeyValueStore(StoreBytes);
        for (long key = 0; key < Keys; key++)
        {
            if (!_store.TryWrite(Bytes(in key), _value))
                throw new InvalidOperationException("The keys don't fit the store.");
        }
    }

    [Benchmark(Baseline = true, OperationsPerInvoke = Batch)]
    public int Read()
    {
        int bytes = 0;
        foreach (long key in NextKeys())
            bytes += _store.Read(Bytes(in key), _value);
        return bytes;
    }

    /// <summary>What the KV service does for pipelined requests: the batch's cache misses overlap.</summary>
    [Benchmark(OperationsPerInvoke = Batch)]
    public int ReadWithPrefetch()
    {
        long[] keys = NextKeys();
        Span<ulong> hashes = stackalloc ulong[Batch];
        for (int index = 0; index < Batch; index++)
            _store.PrefetchSlot(hashes[index] = _store.Hash(Bytes(in keys[index])));
        foreach (ulong hash in hashes)
            _store.PrefetchEntry(hash);

        int bytes = 0;
        for (int index = 0; index < Batch; index++)
            bytes += _store.Read(hashes[index], Bytes(in keys[index]), _value);
        return bytes;
    }

    [Benchmark(OperationsPerInvoke = Batch)]
    public bool Overwrite()
    {
        bool stored = true;
        foreach (long key in NextKeys())
            stored &= _store.TryWrite(Bytes(in key), _value);
        return stored;
    }

    private static ReadOnlySpan<byte> Bytes(ref readonly long key) => MemoryMarshal.AsBytes(new ReadOnlySpan<long>(in key));

    private long[] NextKeys()
    {
        for (int index = 0; index < Batch; index++)
            _keys[index] = _random.Next(Keys);
        return _keys;
    }
}
