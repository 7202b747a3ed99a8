using TcpKv.Client.Calls;
using TcpKv.Wire;

namespace TcpKv.Client;

/// <summary>
/// A thread-safe client for a server's <c>CoTcpPort</c>, or for several servers that share the keys. Calls run side by
/// side on one connection, so a slow or large one holds up no other. Await a call if the next one must come after it.
/// </summary>
public sealed class CoTcpClient : KeyValueClient
{
    /// <summary>Creates a client. It connects when first used.</summary>
    /// <param name="servers"><c>host:port</c>, with commas between servers; see <see cref="ServerAddress.Parse"/>.</param>
    /// <param name="options">Time-outs and bounds, or null for the defaults.</param>
    /// <exception cref="FormatException">An entry is not an address.</exception>
    public CoTcpClient(string servers, KeyValueClientOptions? options = null)
        : this(ServerAddress.ParseList(servers), options)
    {
    }

    /// <summary>Creates a client. It connects when first used.</summary>
    /// <exception cref="ArgumentException">There is no server, or one is listed twice.</exception>
    public CoTcpClient(IEnumerable<ServerAddress> servers, KeyValueClientOptions? options = null)
        : base(servers, options, static (calls, options) => new CoTcpCodec(calls, options))
    {
    }

    /// <summary>
    /// Stores bytes until the first of two limits is reached, by the server's clock. They are not copied first, so leave
    /// them unchanged until the task has ended. A later write of the key replaces both limits, or clears them.
    /// </summary>
    /// <param name="key">Up to 255 bytes.</param>
    /// <param name="value">What to store.</param>
    /// <param name="lifetime">How long the key lives at most, or null for no limit.</param>
    /// <param name="sliding">How long it lives without being read or touched, or null for no limit.</param>
    /// <param name="cancellationToken">Ends the wait.</param>
    /// <exception cref="ArgumentException">The key is longer than 255 bytes, or a limit is not positive.</exception>
    /// <exception cref="TcpKvException">The call failed.</exception>
    public Task SetExpiringAsync(
        string key, ReadOnlyMemory<byte> value, TimeSpan? lifetime = null, TimeSpan? sliding = null, CancellationToken cancellationToken = default) =>
        StartExpiring(Encode(key, nameof(key)), value, lifetime, sliding, cancellationToken);

    /// <inheritdoc cref="SetExpiringAsync(string, ReadOnlyMemory{byte}, TimeSpan?, TimeSpan?, CancellationToken)"/>
    public Task SetExpiringAsync(
        string key, string value, TimeSpan? lifetime = null, TimeSpan? sliding = null, CancellationToken cancellationToken = default) =>
        StartExpiring(Encode(key, nameof(key)), Encode(value, nameof(value)), lifetime, sliding, cancellationToken);

    /// <inheritdoc cref="SetExpiringAsync(string, ReadOnlyMemory{byte}, TimeSpan?, TimeSpan?, CancellationToken)"/>
    public Task SetExpiringAsync(
        ReadOnlySpan<byte> key, ReadOnlyMemory<byte> value, TimeSpan? lifetime = null, TimeSpan? sliding = null,
        CancellationToken cancellationToken = default) =>
        StartExpiring(key.ToArray(), value, lifetime, sliding, cancellationToken);

    /// <summary>Starts a key's sliding time anew, as a read does, and tells whether the key was there.</summary>
    /// <exception cref="ArgumentException">The key is longer than 255 bytes.</exception>
    /// <exception cref="TcpKvException">The call failed.</exception>
    public Task<bool> TouchAsync(string key, CancellationToken cancellationToken = default) =>
        WasFoundAsync(Start(CoTcpRequestCode.Touch, Encode(key, nameof(key)), default, cancellationToken));

    /// <inheritdoc cref="TouchAsync(string, CancellationToken)"/>
    public Task<bool> TouchAsync(ReadOnlySpan<byte> key, CancellationToken cancellationToken = default) =>
        WasFoundAsync(Start(CoTcpRequestCode.Touch, key.ToArray(), default, cancellationToken));

    /// <summary>Removes a key, and tells whether it was there.</summary>
    /// <exception cref="ArgumentException">The key is longer than 255 bytes.</exception>
    /// <exception cref="TcpKvException">The call failed.</exception>
    public Task<bool> DeleteAsync(string key, CancellationToken cancellationToken = default) =>
        WasFoundAsync(Start(CoTcpRequestCode.Delete, Encode(key, nameof(key)), default, cancellationToken));

    /// <inheritdoc cref="DeleteAsync(string, CancellationToken)"/>
    public Task<bool> DeleteAsync(ReadOnlySpan<byte> key, CancellationToken cancellationToken = default) =>
        WasFoundAsync(Start(CoTcpRequestCode.Delete, key.ToArray(), default, cancellationToken));

    /// <summary>Makes a round trip to every server, to check on them or to connect ahead of the first real call.</summary>
    /// <exception cref="TcpKvException">A server didn't answer.</exception>
    public Task PingAsync(CancellationToken cancellationToken = default) => StartOnEveryServer(CoTcpRequestCode.Echo, cancellationToken);

    private static async Task<bool> WasFoundAsync(Task<byte[]?> reply) => await reply.ConfigureAwait(false) is not null;

    private static ulong WholeMilliseconds(TimeSpan? limit, string name)
    {
        if (limit is not { } time)
            return 0;

        // Rounds up, since 0 means no limit.
        ArgumentOutOfRangeException.ThrowIfLessThanOrEqual(time, TimeSpan.Zero, name);
        return (ulong)((time.Ticks - 1) / TimeSpan.TicksPerMillisecond) + 1;
    }

    private Task<byte[]?> StartExpiring(
        byte[] key, ReadOnlyMemory<byte> value, TimeSpan? lifetime, TimeSpan? sliding, CancellationToken cancellationToken)
    {
        var expiry = new CoTcpExpiry(WholeMilliseconds(lifetime, nameof(lifetime)), WholeMilliseconds(sliding, nameof(sliding)));
        CoTcpRequestCode code = expiry == default ? CoTcpRequestCode.Write : CoTcpRequestCode.WriteExpiring;
        return Start(code, key, value, cancellationToken, expiry);
    }
}
