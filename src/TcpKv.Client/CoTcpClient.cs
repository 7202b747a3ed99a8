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
}
