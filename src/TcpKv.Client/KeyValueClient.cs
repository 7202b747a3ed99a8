using System.Text;
using TcpKv.Client.Calls;
using TcpKv.Wire;

namespace TcpKv.Client;

/// <summary>
/// What <see cref="CoTcpClient"/> and <see cref="KvClient"/> share. Make one client and use it from every thread: it
/// keeps a connection to each server, opened by the first call that needs it, and batches concurrent calls.
/// </summary>
/// <remarks>
/// A key is 0 to 255 bytes, and strings travel as UTF-8. A call that fails throws a <see cref="TcpKvException"/>,
/// and is never sent again.
/// </remarks>
public abstract class KeyValueClient : IDisposable
{
    // The usual encoding replaces what it can't convert, which would give two keys one value, or hide a damaged value.
    private static readonly UTF8Encoding StrictUtf8 = new(encoderShouldEmitUTF8Identifier: false, throwOnInvalidBytes: true);

    private readonly ShardMap _map;
    private readonly Shard[] _shards;

    private protected KeyValueClient(IEnumerable<ServerAddress> servers, KeyValueClientOptions? options, CodecFactory createCodec)
    {
        ArgumentNullException.ThrowIfNull(servers);
        options ??= new KeyValueClientOptions();
        Servers = [.. servers];
        _map = new ShardMap(Servers.Select(server => server.ShardName));
        _shards = [.. Servers.Select(server => new Shard(server, options, createCodec))];
    }

    /// <summary>The servers that share the keys.</summary>
    public IReadOnlyList<ServerAddress> Servers { get; }

    /// <summary>The server that holds <paramref name="key"/>, as <see cref="ShardMap"/> decides.</summary>
    public ServerAddress ServerFor(string key) => ServerFor(Encode(key, nameof(key)));

    /// <inheritdoc cref="ServerFor(string)"/>
    public ServerAddress ServerFor(ReadOnlySpan<byte> key) => Servers[_map.IndexOf(key)];

    /// <summary>Reads a value, or gives null for a missing key.</summary>
    /// <exception cref="ArgumentException">The key is longer than 255 bytes.</exception>
    /// <exception cref="TcpKvException">The call failed.</exception>
    public Task<byte[]?> GetAsync(string key, CancellationToken cancellationToken = default) =>
        Start(CoTcpRequestCode.Read, Encode(key, nameof(key)), default, cancellationToken);

    /// <inheritdoc cref="GetAsync(string, CancellationToken)"/>
    public Task<byte[]?> GetAsync(ReadOnlySpan<byte> key, CancellationToken cancellationToken = default) =>
        Start(CoTcpRequestCode.Read, key.ToArray(), default, cancellationToken);

    /// <summary>Reads a value as text, or gives null for a missing key.</summary>
    /// <exception cref="ArgumentException">The key is longer than 255 bytes.</exception>
    /// <exception cref="DecoderFallbackException">The value is not UTF-8.</exception>
    /// <exception cref="TcpKvException">The call failed.</exception>
    public async Task<string?> GetStringAsync(string key, CancellationToken cancellationToken = default) =>
        await GetAsync(key, cancellationToken).ConfigureAwait(false) is { } value ? StrictUtf8.GetString(value) : null;

    /// <summary>Stores text.</summary>
    /// <exception cref="ArgumentException">The key is longer than 255 bytes, or the value too long for the protocol.</exception>
    /// <exception cref="TcpKvException">The call failed.</exception>
    public Task SetAsync(string key, string value, CancellationToken cancellationToken = default) =>
        SetAsync(key, Encode(value, nameof(value)), cancellationToken);

    /// <summary>Stores bytes. They are not copied first, so leave them unchanged until the task has ended, however it ends.</summary>
    /// <exception cref="ArgumentException">The key is longer than 255 bytes, or the value too long for the protocol.</exception>
    /// <exception cref="TcpKvException">The call failed.</exception>
    public Task SetAsync(string key, ReadOnlyMemory<byte> value, CancellationToken cancellationToken = default) =>
        Start(CoTcpRequestCode.Write, Encode(key, nameof(key)), value, cancellationToken);

    /// <inheritdoc cref="SetAsync(string, ReadOnlyMemory{byte}, CancellationToken)"/>
    public Task SetAsync(ReadOnlySpan<byte> key, ReadOnlyMemory<byte> value, CancellationToken cancellationToken = default) =>
        Start(CoTcpRequestCode.Write, key.ToArray(), value, cancellationToken);

    /// <summary>Closes the connections. Waiting and later calls fail with <see cref="ObjectDisposedException"/>.</summary>
    public void Dispose()
    {
        foreach (Shard shard in _shards)
            shard.Close();

        GC.SuppressFinalize(this);
    }

    private protected static byte[] Encode(string text, string name)
    {
        ArgumentNullException.ThrowIfNull(text, name);
        return StrictUtf8.GetBytes(text);
    }

    private protected virtual void CheckValue(ReadOnlyMemory<byte> value)
    {
    }

    private protected Task<byte[]?> Start(
        CoTcpRequestCode code, byte[] key, ReadOnlyMemory<byte> value, CancellationToken cancellationToken, CoTcpExpiry expiry = default)
    {
        if (key.Length > KvFrame.MaxKeyBytes)
            throw new ArgumentException($"A key has at most {KvFrame.MaxKeyBytes} bytes, and this one has {key.Length}.", nameof(key));

        CheckValue(value);
        return _shards[_map.IndexOf(key)].Start(new Call(code, key, value) { Expiry = expiry }, cancellationToken);
    }

    private protected Task StartOnEveryServer(CoTcpRequestCode code, CancellationToken cancellationToken) =>
        Task.WhenAll(_shards.Select(shard => shard.Start(new Call(code, [], default), cancellationToken)));
}
