using System.Buffers;
using System.Runtime.InteropServices;
using System.Security.Cryptography;
using System.Text;
using Microsoft.Extensions.Caching.Distributed;
using TcpKv.Client;
using TcpKv.Wire;

namespace TcpKv.Caching;

/// <summary>Values are stored as they are, and the servers keep their expiries.</summary>
internal sealed class TcpKvCache(CoTcpClient client, string keyPrefix, TimeProvider time) : IBufferDistributedCache, IDisposable
{
    // No UTF-8 text has this byte, so a hashed key can't be taken for a plain one.
    private const byte HashMark = 0xFF;

    public CoTcpClient Client => client;

    public byte[]? Get(string key) => GetAsync(key).GetAwaiter().GetResult();

    public Task<byte[]?> GetAsync(string key, CancellationToken token = default) => client.GetAsync(Encode(key), token);

    public bool TryGet(string key, IBufferWriter<byte> destination) => TryCopy(Get(key), destination);

    public async ValueTask<bool> TryGetAsync(string key, IBufferWriter<byte> destination, CancellationToken token = default) =>
        TryCopy(await GetAsync(key, token).ConfigureAwait(false), destination);

    public void Set(string key, byte[] value, DistributedCacheEntryOptions options) => SetAsync(key, value, options).GetAwaiter().GetResult();

    public void Set(string key, ReadOnlySequence<byte> value, DistributedCacheEntryOptions options) =>
        SetAsync(key, value, options).AsTask().GetAwaiter().GetResult();

    public Task SetAsync(string key, byte[] value, DistributedCacheEntryOptions options, CancellationToken token = default)
    {
        ArgumentNullException.ThrowIfNull(value);
        return SetAsync(key, new ReadOnlySequence<byte>(value), options, token).AsTask();
    }

    public ValueTask SetAsync(string key, ReadOnlySequence<byte> value, DistributedCacheEntryOptions options, CancellationToken token = default)
    {
        ArgumentNullException.ThrowIfNull(options);
        ReadOnlyMemory<byte> bytes = value.IsSingleSegment ? value.First : value.ToArray();
        return new ValueTask(client.SetExpiringAsync(Encode(key), bytes, LifetimeOf(options), options.SlidingExpiration, token));
    }

    public void Refresh(string key) => RefreshAsync(key).GetAwaiter().GetResult();

    public Task RefreshAsync(string key, CancellationToken token = default) => client.TouchAsync(Encode(key), token);

    public void Remove(string key) => RemoveAsync(key).GetAwaiter().GetResult();

    public Task RemoveAsync(string key, CancellationToken token = default) => client.DeleteAsync(Encode(key), token);

    public void Dispose() => client.Dispose();

    private static bool TryCopy(byte[]? value, IBufferWriter<byte> destination)
    {
        destination.Write(value);
        return value is not null;
    }

    private TimeSpan? LifetimeOf(DistributedCacheEntryOptions options)
    {
        if (options.AbsoluteExpirationRelativeToNow is not null || options.AbsoluteExpiration is not { } end)
            return options.AbsoluteExpirationRelativeToNow;

        TimeSpan lifetime = end - time.GetUtcNow();
        return lifetime > TimeSpan.Zero ? lifetime : throw new ArgumentOutOfRangeException(nameof(options), end, "AbsoluteExpiration must be in the future.");
    }

    /// <summary>A key is stored as UTF-8, unless it is too long for that or isn't valid Unicode: then as its SHA-256.</summary>
    private byte[] Encode(string key)
    {
        ArgumentNullException.ThrowIfNull(key);
        key = keyPrefix + key;
        byte[] text = Encoding.UTF8.GetBytes(key);
        bool isExact = text.Length <= KvFrame.MaxKeyBytes && text.AsSpan().IndexOf("\uFFFD"u8) < 0;
        return isExact ? text : [HashMark, .. SHA256.HashData(MemoryMarshal.AsBytes(key.AsSpan()))];
    }
}
