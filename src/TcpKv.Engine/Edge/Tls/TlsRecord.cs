using System.Buffers.Binary;

namespace TcpKv.Engine.Edge.Tls;

/// <summary>Finds where TLS records end, so that <c>SslStream</c> gets only whole ones and never waits in the middle of one.</summary>
internal static class TlsRecord
{
    public const int MaxPlainBytes = 16 * 1024;
    public const int Incomplete = 0;
    public const int Invalid = -1;

    private const int HeaderBytes = 5;
    private const int MaxBodyBytes = MaxPlainBytes + 2048;
    private const byte FirstType = 20;
    private const byte LastType = 23;
    private const byte MajorVersion = 3;

    /// <summary>The size of the record that begins the input, or <see cref="Incomplete"/> or <see cref="Invalid"/>.</summary>
    public static int Measure(ReadOnlySpan<byte> input)
    {
        if (input is [< FirstType or > LastType, ..] or [_, not MajorVersion, ..]) return Invalid;
        if (input.Length < HeaderBytes) return Incomplete;

        int bodyBytes = BinaryPrimitives.ReadUInt16BigEndian(input[3..]);
        if (bodyBytes > MaxBodyBytes) return Invalid;

        return HeaderBytes + bodyBytes <= input.Length ? HeaderBytes + bodyBytes : Incomplete;
    }
}
