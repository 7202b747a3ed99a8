namespace TcpKv.Engine;

/// <summary>An extra field (a TLV) of a version 2 PROXY header.</summary>
public sealed class ProxyField
{
    internal ProxyField(byte type, byte[] value) => (Type, Value) = (type, value);

    /// <summary>Such as 0x02 for the server name, 0x20 for what the proxy knows of TLS, or 0xEA for an AWS endpoint.</summary>
    public byte Type { get; }

    /// <summary>The bytes, as the proxy sent them.</summary>
    public ReadOnlyMemory<byte> Value { get; }
}
