using TcpKv.Client.Calls;
using TcpKv.Wire;

namespace TcpKv.Client;

/// <summary>
/// A thread-safe, pipelining client for a server's KV <c>Port</c>, or for several servers that share the keys. Calls to
/// one server take effect in the order in which they were made. The protocol has no delete, carries values of up to
/// 255 bytes, and can't tell an empty value from a missing key, so both read as null. <see cref="CoTcpClient"/> has
/// none of these limits.
/// </summary>
public sealed class KvClient : KeyValueClient
{
    /// <inheritdoc cref="CoTcpClient(string, KeyValueClientOptions)"/>
    public KvClient(string servers, KeyValueClientOptions? options = null)
        : this(ServerAddress.ParseList(servers), options)
    {
    }

    /// <inheritdoc cref="CoTcpClient(IEnumerable{ServerAddress}, KeyValueClientOptions)"/>
    public KvClient(IEnumerable<ServerAddress> servers, KeyValueClientOptions? options = null)
        : base(servers, options, static (calls, _) => new KvCodec(calls))
    {
    }

    private protected override void CheckValue(ReadOnlyMemory<byte> value)
    {
        if (value.Length > KvFrame.MaxValueBytes)
            throw new ArgumentException($"KV carries at most {KvFrame.MaxValueBytes} bytes, and this value has {value.Length}. Use CoTcpClient.", nameof(value));
    }
}
